"""Clusters of two processes on this machine."""

import socket


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def joining(address: str, process: int) -> list[str]:
    return ["--coordinator", address, "--processes", "2", "--process-id", str(process)]
