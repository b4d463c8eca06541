"""The processes that share a sweep. Worlds are independent, so only plans and rows pass between them."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from cubicsim.base.errors import SceneError, SimulationError
from cubicsim.base.messages import refusal
from cubicsim.base.values import integer_in
from cubicsim.sweeps import relay

Message = dict[str, Any]

POLL_SECONDS = 0.1  # on Windows, Ctrl-C cannot interrupt an unbounded wait

_JOIN_SECONDS = 300
_HEARTBEAT_SECONDS = 20
_PARTING_SECONDS = 5
_SLURM_STEP = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")


def cluster_options(coordinator: Any, processes: Any, process_id: Any) -> dict[str, Any] | None:
    """The arguments of `jax.distributed.initialize`, or None for a process on its own."""
    in_slurm = all(name in os.environ for name in _SLURM_STEP) and os.environ["SLURM_NTASKS"] != "1"
    if processes is not None:
        processes = integer_in(1, 1 << 16)(processes, "--processes")
    if process_id is not None:
        process_id = integer_in(0, (processes or 1 << 16) - 1)(process_id, "--process-id")
    given = {"--coordinator": coordinator, "--processes": processes, "--process-id": process_id}
    missing = [name for name, value in given.items() if value is None]
    if processes == 1 or (len(missing) == len(given) and not in_slurm):
        return None
    if missing and not in_slurm:
        raise SceneError(f"to join a cluster, also give {' and '.join(missing)}")
    options = {
        "coordinator_address": coordinator,
        "num_processes": processes,
        "process_id": process_id,
        "cluster_detection_method": "slurm" if in_slurm else "deactivate",
        "initialization_timeout": _JOIN_SECONDS,
        "heartbeat_timeout_seconds": _HEARTBEAT_SECONDS,
    }
    if in_slurm and (cards := _own_cards()):
        options["local_device_ids"] = cards
    if coordinator is not None:
        match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", str(coordinator))
        if not match or not 0 < int(match[2]) < 1 << 16:
            raise refusal("--coordinator", "HOST:PORT, where process 0 will listen", coordinator)
        if re.fullmatch(r"localhost|127(\.\d+){3}|\[::1\]", match[1]):
            options["coordinator_bind_address"] = coordinator  # JAX would listen on every interface
    return options


def _own_cards() -> list[int] | None:
    """This Slurm task's cards, by their ordinals among those that it sees.

    JAX would take the task's rank on its node. But a task with cards of its own sees only those, from 0.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not visible or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    asked = re.search(r"(?:^|:)([1-9]\d*)$", os.environ.get("SLURM_GPUS_PER_TASK", ""))  # or as a100:2
    each, rank = int(asked[1]) if asked else 1, int(os.environ["SLURM_LOCALID"])
    return sorted({(rank * each + card) % len(visible.split(",")) for card in range(each)})


class Cluster:
    """Process 0 sends to all others, and they to it. `inbox` also takes this process's own messages."""

    def __init__(self, options: dict[str, Any] | None) -> None:
        self.process, self.processes = 0, 1
        self.gpus: str | None = None  # those that JAX gives to this process under Slurm
        self.inbox: SimpleQueue[tuple[int, Message]] = SimpleQueue()
        self._options = options
        self._relay: Any = None
        self._joined = False

    def join(self) -> None:
        if self._options is None:
            return
        self._relay = subprocess.Popen(
            [sys.executable, "-P", relay.__file__, json.dumps(self._options), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        threading.Thread(target=self._listen, daemon=True).start()
        self.process, welcome = self.receive()
        if version := welcome.get("unsupported"):
            raise SimulationError(f"a sweep over several processes needs an older JAX than {version}")
        self.processes, self.gpus, self._joined = welcome["processes"], welcome["gpus"], True

    def send(self, message: Message | None) -> None:
        if self._joined:
            with suppress(OSError):  # `receive` reports a relay that has gone
                self._relay.stdin.write(json.dumps(message) + "\n")
                self._relay.stdin.flush()

    def receive(self) -> tuple[int, Message]:
        """The next message and its sender. Raises where another process has stopped or is lost."""
        while True:
            with suppress(Empty):
                sender, message = self.inbox.get(timeout=POLL_SECONDS)
                break
        if "lost" in message:
            raise SimulationError(self._loss())
        if "stopped" in message:
            kind = SceneError if message["bad_input"] else SimulationError
            raise kind(f"process {sender} stopped: {message['stopped']}")
        return sender, message

    def leave(self, error: BaseException | None) -> None:
        """Tells the others of the error, if there was one."""
        if self._relay is None:
            return
        if error is not None:
            reason = "it was interrupted." if isinstance(error, KeyboardInterrupt) else str(error)
            self.send({"stopped": reason, "bad_input": isinstance(error, SceneError)})
        self.send(None)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._relay.wait(0 if not self._joined else _PARTING_SECONDS if error else _JOIN_SECONDS)
        finally:
            self._relay.kill()
            self._relay.wait()
            with suppress(OSError):
                self._relay.stdin.close()

    def _listen(self) -> None:
        with self._relay.stdout as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a line that some library printed
                    sender, message = json.loads(line)
                    self.inbox.put((sender, message))
        self.inbox.put((self.process, {"lost": True}))

    def _loss(self) -> str:
        if self._joined:
            return "another process of the cluster has died, or can no longer be reached."
        address = (self._options or {})["coordinator_address"] or "the address that Slurm gives"
        return (
            f"cannot join the cluster at {address}. Every process must start within {_JOIN_SECONDS} s with "
            "the same --coordinator and --processes and its own --process-id, and the port must be free."
        )
