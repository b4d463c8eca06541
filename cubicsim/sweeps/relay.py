"""A process that is a sweep's member of a `jax.distributed` cluster, and carries its messages.

JAX aborts every member when one is lost. With the membership here, the sweep outlives that, and can
say what happened. Each line of input goes from process 0 to all others, or from another to process 0.
What arrives is printed, after its sender's number.
"""

import json
import os
import signal
import sys
import threading
from itertools import count
from typing import Any

END = "null"  # a process's last message

_FOR_EVER = 2**31 - 1  # milliseconds: 24 days

_printing = threading.Lock()


def _say(*message: Any) -> None:
    with _printing:
        print(json.dumps(message), flush=True)


def _listen(client: Any, sender: int) -> None:
    try:
        for number in count():
            text = client.blocking_key_value_get(f"cubicsim/{sender}/{number}", _FOR_EVER)
            if text == END:
                return
            _say(sender, json.loads(text))
    except Exception:
        os._exit(1)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)


def _relay(options: dict[str, Any], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    import jax

    try:
        from jax._src.distributed import global_state as cluster  # its key-value store has no public name
    except ImportError:
        return _say(0, {"unsupported": jax.__version__})
    jax.distributed.initialize(**options)
    client: Any = cluster.client
    me = cluster.process_id
    _say(me, {"processes": cluster.num_processes, "gpus": jax.config.values.get("jax_cuda_visible_devices")})
    senders = [0] if me else range(1, cluster.num_processes)
    listeners = [threading.Thread(target=_listen, args=(client, each), daemon=True) for each in senders]
    for listener in listeners:
        listener.start()
    for number, line in enumerate(sys.stdin):
        client.key_value_set(f"cubicsim/{me}/{number}", line.strip())
        if line.strip() == END:
            for listener in listeners:
                listener.join()
            jax.distributed.shutdown()
            break
    os._exit(0)


if __name__ == "__main__":
    _relay(json.loads(sys.argv[1]), int(sys.argv[2]))
