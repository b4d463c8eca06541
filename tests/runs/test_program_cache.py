"""Compiled programs on disk. Tiny functions stand in for the engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache
from numpy.testing import assert_array_equal

import cubicsim as cs
from cubicsim.xla import cache_folder, kept
from cubicsim.xla.activity import compile_count
from cubicsim.xla.options import options_for

FIXTURES = Path(__file__).parents[1] / "fixtures"
STRANGERS = ["jit_f-0123-cache", "code-review.txt", "index-" + "0" * 63, "code-" + "0" * 64 + ".bak"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path / "cache"))
    for name in ("CUBICSIM_CACHE_SIZE", "JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "cache"


@pytest.fixture
def setting():
    """Changes a setting of JAX's for one test."""
    before = dict(jax.config.values)
    yield jax.config.update
    for name, value in before.items():
        if jax.config.values[name] != value:
            jax.config.update(name, value)
    compilation_cache.reset_cache()


@pytest.fixture
def work(monkeypatch):
    """What had to be done, and could not be read from disk."""
    done, compile_ = [], jax.stages.Lowered.compile

    def counted(self, **options):
        done.append("compile")
        return compile_(self, **options)

    monkeypatch.setattr(jax.stages.Lowered, "compile", counted)
    return done


def program_of(function, *arguments):
    return kept.compiled(jax.jit(function).lower(*arguments), jax.devices()[0])


def scaled(work, size=3, factor=2):
    work.clear()
    values = np.arange(size, dtype=np.int32)
    program = program_of(lambda x: {"scaled": factor * x}, values)
    assert_array_equal(program(values)["scaled"], factor * values)
    return work


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def add_strangers(folder):
    (folder / ("code-" + "1" * 64)).mkdir(parents=True)
    for name in STRANGERS:
        (folder / name).write_bytes(bytes(100_000))
        os.utime(folder / name, (0, 0))
    return set(folder.iterdir())


def test_a_program_is_compiled_once_for_each_shape_and_text(work):
    before = compile_count()
    assert [len(scaled(work, size)) for size in (3, 3, 4, 3)] == [1, 0, 1, 0]
    assert [len(scaled(work, factor=factor)) for factor in (3, 2, 3)] == [1, 0, 0]
    assert compile_count() - before == 3


def test_programs_that_differ_only_within_a_long_constant_are_kept_apart():
    for place in (5000, 5001):
        constant = np.float32(np.arange(10_000) == place)
        program = program_of(lambda x, constant=constant: x * constant, np.float32(1))
        assert_array_equal(program(np.float32(1)), constant)


def test_code_is_not_used_under_other_flags(work, monkeypatch):
    scaled(work)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX")
    assert scaled(work) == ["compile"]


def test_programs_that_differ_only_in_which_argument_they_read_are_kept_apart():
    values = jnp.ones(3), jnp.full(3, 5.0, jnp.ones(1).dtype)
    for which in (0, 1):
        program = program_of(lambda *all_, which=which: 2 * all_[which], *values)
        assert_array_equal(program(*values), 2 * values[which])


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: b"", lambda data: data[:40] + bytes(20) + data[60:]],
    ids=["cut", "empty", "holed"],
)
def test_a_damaged_file_is_made_again(folder, work, damage):
    scaled(work)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert scaled(work) == ["compile"]
    assert scaled(work) == []


def test_a_folder_that_cannot_be_written_only_costs_time(folder, work):
    folder.touch()
    for _ in range(2):
        assert scaled(work) == ["compile"]


def test_a_jaxlib_that_cannot_identify_the_device_still_runs(folder, work, monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxlib.xla_client", None)
    assert scaled(work) == ["compile"] and not folder.exists()


def test_jaxs_own_cache_comes_first_and_no_setting_changes(tmp_path, folder, work, setting):
    setting("jax_compilation_cache_dir", str(tmp_path / "jax"))
    setting("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()
    before, settings = compile_count(), dict(jax.config.values)
    for _ in range(2):
        scaled(work)
        assert compile_count() - before == 1
    assert jax.config.values == settings and not folder.exists()
    assert list((tmp_path / "jax").iterdir())


def test_jaxs_switch_stops_reading_and_writing(folder, work, setting):
    scaled(work)
    files = set(folder.iterdir())
    setting("jax_enable_compilation_cache", False)
    assert [len(scaled(work, size)) for size in (3, 4)] == [1, 1]
    assert set(folder.iterdir()) == files


def test_the_least_recently_used_program_goes_and_no_strangers_file(folder, work, monkeypatch):
    for size in (3, 4):
        scaled(work, size)
    limit = int(1.25 * size_of(folder))
    monkeypatch.setenv("CUBICSIM_CACHE_SIZE", f"{limit}B")
    ours = set(folder.iterdir())
    for path in ours:  # a file system's clock may be coarse
        os.utime(path, (1000, 1000))
    strangers = add_strangers(folder) - ours
    assert [len(scaled(work, size)) for size in (3, 5, 3, 5, 4)] == [0, 1, 0, 0, 1]
    assert strangers < set(folder.iterdir())
    assert sum(path.stat().st_size for path in set(folder.iterdir()) - strangers) <= limit


def test_a_file_over_the_limit_pushes_out_no_other_but_a_stale_draft_goes(folder, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE_SIZE", "1kB")
    small, large = (folder / f"code-{digit * 64}" for digit in "ab")
    cache_folder.write(small, b"small")
    draft = folder / f".draft123-{large.name}"
    draft.write_bytes(bytes(2000))
    os.utime(draft, (0, 0))
    cache_folder.write(large, np.random.default_rng(0).bytes(2000))
    assert list(folder.iterdir()) == [small]


@pytest.mark.parametrize(
    ("text", "size"), [("", 10**9), ("0", 0), ("1.5 gb", 15 * 10**8), ("20MB", 2 * 10**7)]
)
def test_the_limit_is_read_with_its_unit(cli, monkeypatch, text, size):
    monkeypatch.setenv("CUBICSIM_CACHE_SIZE", text)
    assert cli("cache", "--json").json["limit_bytes"] == size


@pytest.mark.parametrize("text", ["lots", "-1GB", "500", "nanMB", "9" * 400 + "GB"])
def test_a_bad_limit_is_refused_by_name(cli, work, monkeypatch, text):
    monkeypatch.setenv("CUBICSIM_CACHE_SIZE", text)
    for words in (["cache"], ["run", "slope"], ["sweep", "slope", "--vary", "mu=0.4,0.5"]):
        done = cli(*words)
        assert done.status == 2 and "CUBICSIM_CACHE_SIZE must be a size" in done.err
    with pytest.raises(cs.SceneError, match="CUBICSIM_CACHE_SIZE"):
        scaled(work)
    assert not work and not list(Path().rglob("*.json"))


SUMS = """
import sys, jax, numpy as np
from cubicsim.xla.activity import compile_count
from cubicsim.xla.kept import compiled

for size in map(int, sys.argv[1:]):
    for device in jax.devices():
        x = np.arange(size, dtype="f4")
        with jax.default_device(device):
            program = compiled(jax.jit(lambda x: x.cumsum()).lower(x), device)
        sums = program(jax.device_put(x, device))
        assert (sums == x.cumsum()).all() and sums.devices() == {device}
print(compile_count())
"""


def on_two_devices(*sizes, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", SUMS, *map(str, sizes)],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"} | environment,
        stdout=subprocess.PIPE,
    )


def compiles_of(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return int(printed)


def test_another_process_loads_each_devices_program():
    assert [compiles_of(on_two_devices(3)) for _ in range(2)] == [2, 0]
    assert compiles_of(on_two_devices(3, JAX_ENABLE_COMPILATION_CACHE="false")) == 2


def test_two_processes_write_and_evict_the_same_files(folder):
    both = [on_two_devices(*range(2, 8), *range(2, 8), CUBICSIM_CACHE_SIZE="20kB") for _ in range(2)]
    assert sum(map(compiles_of, both)) > 12  # so some were evicted
    assert 0 < size_of(folder) <= 20_000
    assert all(cache_folder.read(path) for path in folder.iterdir())


def test_the_command_shows_and_clears_only_the_caches_files(cli, folder, work):
    assert cli("cache", "--clear", "--json").json["bytes"] == 0 and not folder.exists()
    scaled(work)
    size, ours = size_of(folder), set(folder.iterdir())
    strangers = add_strangers(folder) - ours
    shown = cli("cache", "--json").json
    assert (shown["folder"], shown["programs"], shown["bytes"]) == (str(folder), 1, size)
    assert str(folder) in cli("cache").out
    cleared = cli("cache", "--clear", "--json").json
    assert (cleared["bytes"], cleared["cleared_bytes"]) == (0, size)
    assert set(folder.iterdir()) == strangers


def test_the_command_refuses_what_is_no_folder(cli, folder, monkeypatch):
    folder.touch()
    done = cli("cache", "--clear")
    assert done.status == 2 and str(folder) in done.err and folder.exists()
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "memory://programs")
    assert cli("cache", "--json").json["status"] == "bad_input"


def test_the_command_reads_jaxs_variables_without_jax(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "cubicsim", "cache", "--json"]
    variables = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": "False"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | variables)
    shown = json.loads(done.stdout)
    assert (shown["folder"], shown["enabled"]) == (str(tmp_path), False) and "jax" not in done.stderr


@pytest.fixture
def needs_a_program(falling, work, monkeypatch):
    """Free fall that gets a program before its third step, as the engine does when a list grows."""

    def get_program(self):
        if self.steps_done % 8 == 2:
            before = compile_count()
            scaled(work)
            self.compiles += compile_count() - before

    monkeypatch.setattr(falling, "mishap", get_program)


@pytest.mark.parametrize("words", [["run"], ["sweep", "--vary", "mu=0.4"]])
def test_only_a_run_that_compiles_says_so(cli, needs_a_program, words):
    cold, warm = (cli(*words, "slope", "--set", "simulation.duration=0.1", "--overwrite") for _ in range(2))
    assert cold.err.count("compiling") == 1 and "to compile 1 program\n" in cold.out
    assert "compiling" not in warm.err and "to load" in warm.out


def test_a_folder_without_the_count_resumes_and_gains_it(tmp_path, needs_a_program):
    old = shutil.copytree(FIXTURES / "format-1-run", tmp_path / "run")
    assert "compiles" not in cs.open_run(old).summary
    for duration in (0.08, 0.12):
        scene = cs.load_scene(FIXTURES / "format-1.toml")._with({"simulation.duration": duration})
        assert cs.simulate(scene, old, resume=True).summary["compiles"] == 1


@pytest.mark.parametrize("words", [["run"], ["sweep", "--vary", "mu=0.4:0.5:4", "--chunk", "1"]])
def test_the_engine_is_compiled_by_one_process_and_loaded_by_the_next(tmp_path, words):
    command = [sys.executable, "-m", "cubicsim", *words, "slope", "--json", "--overwrite"]
    for compiles in (1, 0):
        done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
        assert json.loads(done.stdout)["compiles"] == done.stderr.count("compiling") == compiles


def test_a_program_that_calls_python_runs_and_is_not_stored(folder):
    heard = []

    def loud(x):
        jax.debug.callback(heard.append, x.sum())
        return 2 * x

    values = jnp.arange(3)
    for _ in range(2):
        assert_array_equal(program_of(loud, values)(values), [0, 2, 4])
    jax.effects_barrier()
    assert heard == [3, 3]
    assert not list(folder.glob("code-*"))


def test_a_card_adds_loops_to_what_xla_puts_in_graphs(tmp_path, monkeypatch):
    graphs = "xla_gpu_enable_command_buffer"
    flags = f"--{graphs}=+WHILE,+CONDITIONAL --xla_dump_to={tmp_path}"
    command = [sys.executable, "-c", "import jax; jax.jit(lambda x: x + 1)(1.0)"]
    subprocess.run(command, check=True, env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"})
    dumped = "".join(path.read_text() for path in tmp_path.glob("*.debug_options"))
    added = set(re.findall(rf"{graphs}: (?!COLLECTIVES)(\w+)", dumped))  # a step runs on one card

    monkeypatch.delenv("XLA_FLAGS", raising=False)
    card = SimpleNamespace(platform="gpu", client=SimpleNamespace(platform_version="cuda 12090"))
    options = options_for(card)
    assert set(options[graphs].split(",")) >= added >= {"WHILE", "DYNAMIC_SLICE_FUSION"}
    jax.jit(lambda: 1).lower().compile(compiler_options=options)  # XLA knows every name
    assert options_for(jax.devices("cpu")[0]) == {}
    monkeypatch.setenv("XLA_FLAGS", flags)
    assert options_for(card) == {}
