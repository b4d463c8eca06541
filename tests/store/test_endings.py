"""A run that stopped is called resumable only where resuming can get further."""

import pytest

import cubicsim as cs
from cubicsim.run.endings import way_on
from cubicsim.store.chunk import Failure


@pytest.mark.parametrize("status", [each for each in cs.Status if each != cs.Status.OK])
def test_a_failure_of_the_solver_is_not_called_resumable(falling, cli, monkeypatch, status):
    failure = Failure(status, 0.05, (), None)
    monkeypatch.setattr(falling, "mishap", lambda self: failure if self.steps_done == 5 else None)
    for again in ((), ("--resume",)):
        outcome = cli("run", "slope", "--out", "out", *again)
        assert outcome.status == 3 and "frames so far are in out" in outcome.err
        assert "resumed" not in outcome.err and "--overwrite" in outcome.err


@pytest.mark.parametrize("status", ["interrupted", "disk_full", "write_failed", "out_of_memory"])
def test_a_mishap_of_the_machine_is(status):
    assert "can be resumed" in way_on(status, is_controlled=False)


def test_other_controls_may_get_further():
    assert "under the same controls" in way_on("blocked", is_controlled=True)
