"""The benchmarks' bookkeeping and their set-up of MuJoCo. Nothing here depends on speed."""

import sys
from importlib import import_module

import numpy as np
import pytest

import cubicsim as cs
from benchmarks import against, peers, scaling
from benchmarks.engines.common import Result
from benchmarks.worker import CHECKOUT, code_cache, run_apart


@pytest.mark.parametrize(
    ("newton", "cg", "chosen"),
    [
        ({"seconds": 2}, {"seconds": 1}, "CG"),
        ({"seconds": 2}, {"seconds": 1, "warnings": ["inertia"]}, "Newton"),
        ({"seconds": 1, "warnings": ["inertia"]}, {"seconds": 9}, "CG"),
        ({"seconds": 2}, {"failure": "exit 1"}, "Newton"),
    ],
)
@pytest.mark.parametrize("with_pool", [0.9, 1.1])
def test_mujoco_gets_its_faster_clean_solver(monkeypatch, newton, cg, chosen, with_pool):
    def trial(*_, solver, threads=0, limit=np.inf):
        result = Result(solver, **{"Newton": newton, "CG": cg}[solver])
        result.seconds *= with_pool if threads else 1
        return result if result.seconds <= limit else Result(solver, failure="given up")

    monkeypatch.setattr(peers, "run_apart", trial)
    monkeypatch.setattr(peers, "usable_cores", lambda: 2)
    options, trials = peers.choose_options("pile", {}, {})
    assert options["solver"] == trials[0].engine == chosen
    assert ("threads" in options) == (with_pool < 1)


def test_ratios_are_within_a_round_and_leave_out_failures():
    ours = [Result("ours", seconds) for seconds in (1, 2, 4, 1)]
    theirs = [*(Result("theirs", seconds) for seconds in (2, 10, 12)), Result("theirs", failure="crash")]
    row = peers.table({"pile": {"cubicsim": ours, "mujoco": theirs}}).splitlines()[-1]
    assert "3 (2–5)" in row and "FAILED: crash" in row


def test_a_crashed_worker_is_shown_and_has_no_time():
    with code_cache() as environment:
        crashed = run_apart("cubicsim", "no-such-scene", {}, environment)
    assert "unknown scene" in crashed.failure
    runs = {100: [Result("", 1, steps=1, peak_bytes=1)], 1000: [crashed]}
    row = [cell.strip() for cell in scaling.run_table({"pieces": runs}, False).splitlines()[-1].split("|")]
    assert row[4:7] == ["none"] * 3 and row[-2].startswith("FAILED")


def test_mujoco_fells_the_row_on_time():
    pytest.importorskip("mujoco")
    from benchmarks.engines import on_mujoco

    result = on_mujoco.run(cs.load_scene("domino-row"))
    assert not result.warnings and result.metrics["fallen"] == 16
    assert result.metrics["fall_times"][-1] == pytest.approx(1.78, rel=0.02)


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("benchmarks/[!_]*.py")), ids=lambda path: path.stem)
def test_every_benchmark_can_be_imported(path):
    import_module(f"benchmarks.{path.stem}")


def test_two_checkouts_are_compared_on_the_scenes_that_both_have(tmp_path, monkeypatch, capsys):
    (tmp_path / "scenes").mkdir()
    for name in ("domino_row", "drape", "only_theirs"):
        (tmp_path / "scenes" / f"{name}.py").touch()
    assert set(against.shared_scenes(tmp_path)) == {"domino-row", "drape", "drape-64"}
    for words, reason in (
        ([tmp_path, "--scenes", "drape,bounce"], "do not both have bounce"),
        ([tmp_path / "scenes"], "is no checkout"),
    ):
        monkeypatch.setattr(sys, "argv", ["against", *map(str, words)])
        with pytest.raises(SystemExit):
            against.main()
        assert reason in capsys.readouterr().err
