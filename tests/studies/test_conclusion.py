"""The conclusion follows from the figures, whichever barrier they favour."""

import numpy as np
import pytest
from moving_block import moving_block
from synthetic_runs import write_run

import cubicsim as cs
from cubicsim.studies.artifact_section import timelines
from cubicsim.studies.conclusion import conclude
from cubicsim.studies.study import Study, Trial

BARRIERS = ("cubic", "quadratic", "log")


def study_of(folder, converged=None, budgeted=None, barriers=BARRIERS):
    """All runs are alike, but for what is given by barrier."""

    def trial(name, given):
        return Trial(name, {each: moving_block(folder, **given.get(each, {})) for each in barriers})

    return Study(trial("converged", converged or {}), trial("budget 8", budgeted or {}))


@pytest.mark.parametrize("winner", BARRIERS)
def test_any_barrier_can_win(tmp_path, winner):
    verdict, *grounds = conclude(study_of(tmp_path, {winner: {"cg_iterations": 1250}}))
    assert verdict.startswith(f"The {winner} barrier wins: it leads on 5 of 5 measures")
    assert f"{winner} 12.5 against" in verdict
    (cost,) = (text for text in grounds if text.startswith("CG iterations a step, converged"))
    assert cost.count("50 (4×)") == 2


def test_small_differences_are_a_tie(tmp_path):
    study = study_of(tmp_path, {"log": {"cg_iterations": 4700}}, {"log": {"x": lambda t: 5e-5 * t}})
    assert conclude(study)[0] == "The cubic, quadratic and log barriers tie: each leads on 5 of 5 measures."


def test_a_wrong_motion_loses_at_equal_cost(tmp_path):
    budgeted = {"cubic": {"x": lambda t: 0.03 * np.sin(np.pi * t)}, "log": {"x": lambda t: 0.01 * t}}
    conclusion = conclude(study_of(tmp_path, budgeted=budgeted, barriers=("cubic", "log")))
    assert conclusion[0].startswith("The log barrier wins")
    assert "Distance from the converged motion, budget 8: log 10 mm, cubic 30 mm (3×)." in conclusion


def test_the_closed_form_counts(tmp_path):
    scene = cs.load_scene("slope", speed=0)  # held by friction, so any travel is an error

    def slid(name, metres):
        way = metres * np.array([2, 0, -1]) / np.sqrt(5)
        return cs.open_run(write_run(tmp_path / name, scene, lambda t, points: points + t * way, count=101))

    runs = {"cubic": slid("a", 0.004), "log": slid("b", -0.002)}
    conclusion = conclude(Study(*(Trial(name, runs, {0.51: runs}) for name in ("converged", "budget 8"))))
    assert conclusion[0].startswith("The log barrier wins: it leads on 7 of 7 measures, cubic on 5.")
    assert "Distance from the closed form, converged: log 2 mm, cubic 4 mm (2×)." in conclusion


def test_convergence_is_checked_and_not_assumed(tmp_path):
    cut = conclude(study_of(tmp_path, {"log": {"retried_steps": 3}}))[1]
    assert "no unconverged step" in cut and "substeps: log 3 of 100" in cut
    missed = conclude(study_of(tmp_path, {"log": {"unconverged_steps": 2}}))[1]
    assert "no unconverged step" not in missed and "Unconverged steps: log 2 of 100." in missed


def test_a_run_that_stopped_cannot_win_by_its_few_iterations(tmp_path):
    verdict = conclude(study_of(tmp_path, budgeted={"cubic": {"status": "diverged", "cg_iterations": 1}}))[0]
    assert verdict.startswith("The quadratic and log barriers tie") and "stopped early: cubic" in verdict


def test_an_artifact_is_placed_in_its_run_and_on_its_row(tmp_path):
    study = study_of(tmp_path, budgeted={"quadratic": {"z": lambda t: 0.02 * (0.305 < t < 0.405)}})
    conclusion = conclude(study)
    assert "Bounce, converged: none. Bounce, budget 8: quadratic 20 mm (block, 0.3 to 0.4 s)." in conclusion
    assert "Snag: in no run." in conclusion

    figure = timelines([study])
    (axes,), (legend,) = figure.axes, figure.legends
    (color,) = (key.get_facecolor() for key in legend.legend_handles if key.get_label() == "bounce")
    lanes = [each for each in axes.collections if tuple(each.get_facecolor()[0]) == color]
    (mark,) = (path.get_extents() for lane in lanes for path in lane.get_paths())
    assert (mark.x0, mark.x1) == pytest.approx((0.3, 0.4))
    assert axes.get_yticklabels()[round(mark.y0)].get_text() == "quadratic, budget 8"
