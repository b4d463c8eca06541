"""Traced programs on disk."""

import jax
import jax.numpy as jnp
import numpy as np

from cubicsim.runs.tracing import traced

RESULT = jax.tree.structure({"twice": 0})


def call(folder, traces, values):
    def double(x):
        traces.append(x.shape)
        return {"twice": 2 * x}

    return jax.jit(traced(double, (values,), RESULT, folder))(values)["twice"]


def test_a_program_is_traced_once_for_each_shape(tmp_path):
    traces = []
    for size in (3, 3, 4, 3):
        np.testing.assert_array_equal(call(tmp_path, traces, jnp.arange(size)), 2 * np.arange(size))
    assert traces == [(3,), (4,)]


def test_a_trace_holds_no_python_frames_and_leaves_the_users_setting(tmp_path):
    before = jax.config.values["jax_traceback_in_locations_limit"]
    call(tmp_path, [], jnp.ones(3))
    (path,) = tmp_path.iterdir()
    assert b"test_tracing.py" not in path.read_bytes()
    assert jax.config.values["jax_traceback_in_locations_limit"] == before != 0


def test_a_damaged_trace_is_made_again(tmp_path):
    traces = []
    call(tmp_path, traces, jnp.ones(3))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    for _ in range(2):
        np.testing.assert_array_equal(call(tmp_path, traces, jnp.ones(3)), 2)
    assert len(traces) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    np.testing.assert_array_equal(call(tmp_path / "file" / "cache", [], jnp.ones(3)), 2)
