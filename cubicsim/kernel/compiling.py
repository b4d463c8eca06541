"""From a routine to machine code, which is kept on disk so that a later process traces nothing."""

import hashlib
import json
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import llvmlite
import llvmlite.binding as llvm
import numpy as np

from cubicsim.kernel.access import Slot
from cubicsim.kernel.loops import Routine
from cubicsim.kernel.native import emitted
from cubicsim.kernel.tables import Layout
from cubicsim.xla import activity, cache_folder


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str


class Loaded(NamedTuple):
    address: int
    slots: list[Slot]
    owner: Any  # of the code's memory


_loaded: dict[str, Loaded] = {}
_lock = threading.Lock()  # so that threads which need one routine compile it once


@cache
def host() -> Target:
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@cache
def source_digest(*paths: Path) -> str:
    """Of Python files, and those in folders."""
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def machine_code(text: str, target: Target) -> bytes:
    """An object file. The emitter has done most of what LLVM's slower passes would."""
    machine, module = _machine(target), llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return machine.emit_object(module)


@cache
def loaded(routine: Routine, real: Any, checked: bool) -> Loaded:
    versions = source_digest(Path(__file__).parent), jax.__version__, llvmlite.__version__
    facts = routine.key, np.dtype(real).name, checked, host(), versions
    name = f"code-{hashlib.sha256(repr(facts).encode()).hexdigest()}"
    with _lock:
        if name not in _loaded:
            path = _kept_at(name)
            stored = path and cache_folder.read(path)
            if not stored:
                stored = _compiled(routine, real, checked)
                if path:
                    cache_folder.write(path, stored)
            _loaded[name] = _load(stored)
    return _loaded[name]


def _kept_at(name: str) -> Path | None:
    place = cache_folder.location(jax.config.values["jax_compilation_cache_dir"])
    if cache_folder.is_bucket(place):
        place = cache_folder.location(None)
    kept = jax.config.values["jax_enable_compilation_cache"] and not cache_folder.is_bucket(place)
    return Path(place, name) if kept else None


def _compiled(routine: Routine, real: Any, checked: bool) -> bytes:
    activity.announce(True)
    try:
        with jax.core.eval_context():  # a user may be tracing
            text, slots = emitted(routine, real, checked)
        stored = json.dumps(slots).encode() + b"\n" + machine_code(text, host())
    finally:
        activity.announce(False)
    activity.add_compiles(1)
    return stored


def _load(stored: bytes) -> Loaded:
    header, _, code = stored.partition(b"\n")
    slots = [(kind, Layout(*own) if kind == "table" else own) for kind, own in json.loads(header)]
    engine = _linked(code)
    return Loaded(engine.get_function_address("routine"), slots, engine)


def function_addresses(text: str, *names: str) -> tuple[Any, ...]:
    """Of a short text's functions, and then the owner of their memory."""
    with _lock:
        engine = _linked(machine_code(text, host()))
    return *map(engine.get_function_address, names), engine


def _linked(code: bytes) -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _machine(target: Target) -> Any:
    if target == host():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=1, jit=True
    )
