"""Running the kernel of rays: on the host, or as a JAX primitive in a user's program."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from cubicsim.building.levels import Tables
from cubicsim.engine.program import routine
from cubicsim.kernel.compiling import source_digest
from cubicsim.kernel.machines import InlineMachine, Machine, NativeMachine, XlaMachine
from cubicsim.kernel.tables import Table
from cubicsim.model.sensors import rays

_CAST = routine(rays.cast)._replace(key=f"{routine(rays.cast).key} {source_digest(Path(rays.__file__))}")

_cast = Primitive("cubicsim_cast")


class Caster:
    """`tables` never change, and the rows of `given` come with each call. It gives those of `rays.PIXEL`."""

    def __init__(self, tables: Tables, given: Sequence[Table], real: Any) -> None:
        self._tables, self._given, self._real = tables, given, real
        self.shape = len(tables[rays.SLOPE]), 2
        self._idle: dict[Any, list[Machine]] = {}  # several threads may cast at once

    def traced(self, *rows: Any) -> Any:
        """Its derivative is zero."""
        return _cast.bind(*jax.lax.stop_gradient(rows), caster=self)

    def on_host(self, *rows: Any, device: Any = None) -> np.ndarray:
        """Natively, or through XLA on a device. The rows may have the axes of a batch before them."""
        idle, machine = self._idle.setdefault(device, []), self._borrowed(device)
        batch = np.broadcast_shapes(*(own.shape[:-2] for own in rows))
        rows = tuple(np.broadcast_to(own, batch + own.shape[-2:]) for own in rows)
        pixels = np.empty(batch + self.shape, rows[0].dtype)
        for world in np.ndindex(batch):
            pixels[world] = self._run(machine, [own[world] for own in rows])
        idle.append(machine)
        return pixels

    def inlined(self, *rows: Any) -> Any:
        return self._run(self._filled(InlineMachine({}, self._real)), rows).astype(rows[0].dtype)

    def prepare(self) -> None:
        """So that a callback has nothing to compile."""
        (machine := self._borrowed(None)).prepare(_CAST)
        self._idle.setdefault(None, []).append(machine)

    def _borrowed(self, device: Any) -> Machine:
        try:
            return self._idle.get(device, []).pop()
        except IndexError:
            return self._filled(
                XlaMachine({}, self._real, device) if device else NativeMachine({}, self._real)
            )

    def _filled(self, machine: Machine) -> Machine:
        for table, rows in self._tables.items():
            machine.write(table, rows)
        return machine

    def _run(self, machine: Machine, rows: Sequence[Any]) -> Any:
        for table, own in zip(self._given, rows, strict=True):
            machine.put(table, own)
        machine.run(_CAST)
        return machine.get(rays.PIXEL, self.shape[0])


def _result(*rows: Any, caster: Caster) -> Any:
    batch = np.broadcast_shapes(*(own.shape[:-2] for own in rows))
    return jax.core.ShapedArray(batch + caster.shape, rows[0].dtype)


def _eagerly(*rows: Any, caster: Caster) -> Any:
    return jnp.asarray(caster.on_host(*map(np.asarray, rows)))


@jax.enable_x64(True)  # a user's program is lowered under the user's setting
def _lowered(context: Any, *rows: Any, caster: Caster) -> Any:
    def inlined(*rows: Any) -> Any:
        function, batch = caster.inlined, _result(*rows, caster=caster).shape[:-2]
        for _ in batch:
            function = jax.vmap(function)
        return function(*(jnp.broadcast_to(own, batch + own.shape[-2:]) for own in rows))

    def called(*rows: Any) -> Any:
        def callback(_: Any, pixels: Any, *rows: Any) -> None:
            np.asarray(pixels)[...] = caster.on_host(*map(np.asarray, rows))

        caster.prepare()
        return buffer_callback(callback, _result(*rows, caster=caster))(*rows)

    function = called if is_native((context.platforms or context.module_context.platforms)[0]) else inlined
    return mlir.lower_fun(function, multiple_results=False)(context, *rows)


def is_native(platform: str) -> bool:
    return platform == "cpu"


@jax.enable_x64(True)
def _batched(rows: Sequence[Any], axes: Sequence[Any], caster: Caster) -> tuple[Any, int]:
    moved = [
        own[None] if axis is None else jnp.moveaxis(own, axis, 0)
        for own, axis in zip(rows, axes, strict=True)
    ]
    return _cast.bind(*moved, caster=caster), 0


_cast.def_impl(_eagerly)
_cast.def_abstract_eval(_result)
mlir.register_lowering(_cast, _lowered)
batching.primitive_batchers[_cast] = _batched
