"""Compiled programs on disk."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cubicsim.runs.compiling import compiled

from cubicsim.runs import program_cache


@pytest.fixture
def work(monkeypatch):
    """What had to be done, and could not be read from disk."""
    done, compile_ = [], jax.stages.Lowered.compile
    program_cache.options_for([jnp.ones(1)])  # its probe is compiled once

    def counted(self, **options):
        done.append("compile")
        return compile_(self, **options)

    monkeypatch.setattr(jax.stages.Lowered, "compile", counted)
    return done


def scaling(work, factor=2):
    def scale(x):
        work.append("trace")
        return {"scaled": factor * x}

    return scale


def call(folder, work, size=3, factor=2):
    work.clear()
    values = jnp.arange(size)
    program = program_cache.cached_program(scaling(work, factor), (values,), folder)
    np.testing.assert_array_equal(program(values)["scaled"], factor * np.arange(size))
    return work


def test_a_program_is_traced_and_compiled_once_for_each_shape(tmp_path, work):
    assert [len(call(tmp_path, work, size)) for size in (3, 3, 4, 3)] == [2, 0, 2, 0]


def test_new_source_is_traced_again_and_compiled_only_if_the_program_changed(tmp_path, work, monkeypatch):
    call(tmp_path, work)
    monkeypatch.setattr(program_cache, "_source_digest", lambda: "a new comment")
    assert call(tmp_path, work) == ["trace"]
    monkeypatch.setattr(program_cache, "_source_digest", lambda: "a new factor")
    assert call(tmp_path, work, factor=3) == ["trace", "compile"]


def test_code_is_not_used_under_other_flags(tmp_path, work, monkeypatch):
    call(tmp_path, work)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX")
    assert call(tmp_path, work) == ["trace", "compile"]


@pytest.mark.parametrize(("kind", "again"), [("index", ["trace"]), ("code", ["trace", "compile"])])
def test_a_damaged_file_is_made_again(tmp_path, work, kind, again):
    call(tmp_path, work)
    (path,) = tmp_path.glob(f"{kind}-*")
    path.write_bytes(path.read_bytes()[:-9])
    assert call(tmp_path, work) == again
    assert call(tmp_path, work) == []


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path, work):
    (tmp_path / "file").touch()
    for _ in range(2):
        assert call(tmp_path / "file" / "cache", work) == ["trace", "compile"]


def test_a_jaxlib_that_cannot_identify_the_device_still_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBICSIM_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "jaxlib.xla_client", None)
    values = jnp.ones(3)
    np.testing.assert_array_equal(compiled(scaling([]), values, by_name=True)(values)["scaled"], 2)
    assert not list(tmp_path.glob("code-*"))


def test_the_folder_of_jaxs_own_cache_comes_first_and_stays_set(tmp_path):
    name, values = "jax_compilation_cache_dir", jnp.ones(3)
    before = jax.config.values[name]
    jax.config.update(name, str(tmp_path))
    try:
        compiled(scaling([]), values, by_name=True)
        assert jax.config.values[name] == str(tmp_path)
    finally:
        jax.config.update(name, before)
    assert sorted(path.name.partition("-")[0] for path in tmp_path.iterdir()) == ["code", "index"]


def test_programs_that_differ_only_in_which_argument_they_read_are_kept_apart(tmp_path, monkeypatch):
    values = jnp.ones(3), jnp.full(3, 5.0, jnp.ones(1).dtype)
    for which in (0, 1):

        def double(*arguments, which=which):
            return 2 * arguments[which]

        monkeypatch.setattr(program_cache, "_source_digest", lambda which=which: str(which))
        program = program_cache.cached_program(double, values, tmp_path)
        np.testing.assert_array_equal(program(*values), 2 * values[which])
