"""The conclusion follows from the figures, whichever barrier they favour."""

from dataclasses import replace

import numpy as np
import pytest
from moving_block import moving_block
from synthetic_runs import write_run

import cubicsim as cs
from cubicsim.studies.artifact_section import timeline
from cubicsim.studies.conclusion import conclude
from cubicsim.studies.measures import headline_table
from cubicsim.studies.study import Study, Trial

BARRIERS = ("cubic", "quadratic", "log")


def study_of(folder, converged=None, budgeted=None, barriers=BARRIERS):
    """All runs are alike, but for what is given by barrier."""

    def trial(budget, given):
        runs = {each: moving_block(folder, barrier=each, **given.get(each, {})) for each in barriers}
        return Trial(budget, runs)

    return Study(trial(None, converged or {}), trial(8, budgeted or {}))


def repeated(study, **cg):
    """With four more repeats, which are alike but for the converged runs' CG iterations, by barrier."""
    further = [
        replace(each, repeat=repeat, cg=each.cg if each.budget else cg[each.barrier][repeat - 1])
        for each in study.outcomes
        for repeat in range(1, 5)
    ]
    return replace(study, further=tuple(further))


@pytest.mark.parametrize("winner", BARRIERS)
def test_any_barrier_can_win(tmp_path, winner):
    verdict, *grounds = conclude(study_of(tmp_path, {winner: {"cg_iterations": 1250}}))
    assert verdict.startswith(f"The {winner} barrier wins: with no repeat to check it, it is best or level")
    assert "5 of 5 measures" in verdict
    (cost,) = (text for text in grounds if text.startswith("CG iterations a step, converged"))
    assert cost.count("50 (4×)") == 2


def test_small_differences_are_a_tie(tmp_path):
    study = study_of(tmp_path, {"log": {"cg_iterations": 4700}}, {"log": {"x": lambda t: 5e-5 * t}})
    assert conclude(study)[0].startswith("The cubic, quadratic and log barriers tie")


@pytest.mark.parametrize(
    ("log", "verdict", "shown", "leads"),
    [
        ([31, 29, 33, 32], "The log barrier wins", "31 (29 to 33)", "log"),
        ([31, 29, 60, 32], "The cubic and log barriers tie", "31 (29 to 60)", "tie"),
    ],
)
def test_a_lead_must_survive_the_nudges(tmp_path, log, verdict, shown, leads):
    given = study_of(tmp_path, {"log": {"cg_iterations": 3000}}, barriers=("cubic", "log"))
    assert conclude(given)[0].startswith("The log barrier wins")
    study = repeated(given, cubic=[48, 52, 49, 51], log=log)
    assert conclude(study)[0].startswith(f"{verdict}: over 5 repeats")
    row = [column["CG iterations a step, converged"] for column in headline_table(study).values()]
    assert row == ["50 (48 to 52)", shown, leads]


def test_a_repeat_that_stopped_counts_as_the_worst(tmp_path):
    study = repeated(study_of(tmp_path, barriers=("cubic", "log")), cubic=[50] * 4, log=[50] * 4)
    study = replace(
        study,
        further=tuple(
            replace(each, status="diverged", cg=1) if each.barrier == "log" else each
            for each in study.further
        ),
    )
    conclusion = conclude(study)
    assert not conclusion[0].startswith("The log")
    assert "Further runs that stopped early: 4 of log (converged) and 4 of log (budget 8)." in conclusion
    assert headline_table(study)["log"]["CG iterations a step, converged"] == "stopped (50 to stopped)"


def test_a_wrong_motion_loses_at_equal_cost(tmp_path):
    budgeted = {"cubic": {"x": lambda t: 0.03 * np.sin(np.pi * t)}, "log": {"x": lambda t: 0.01 * t}}
    conclusion = conclude(study_of(tmp_path, budgeted=budgeted, barriers=("cubic", "log")))
    assert conclusion[0].startswith("The log barrier wins")
    assert "Distance from the converged motion, budget 8: log 10 mm, cubic 30 mm (3×)." in conclusion


def test_the_closed_form_counts(tmp_path):
    def slid(barrier, metres):
        scene = cs.load_scene("slope", speed=0, **{"contact.barrier": barrier})  # any travel is an error
        way, metrics = metres * np.array([2, 0, -1]) / np.sqrt(5), {"expected_acceleration": 0}
        place = tmp_path / f"{barrier}{metres}"
        return cs.open_run(write_run(place, scene, lambda t, points: points + t * way, 101, metrics=metrics))

    def concluded(**metres):
        runs = {barrier: slid(barrier, own) for barrier, own in metres.items()}
        return conclude(Study(*(Trial(budget, runs, {0.51: runs}) for budget in (None, 8))))

    assert "barriers tie" in concluded(cubic=0.0013, log=0.0009)[0]  # within the barrier's range
    conclusion = concluded(cubic=0.004, log=-0.002)
    assert (
        conclusion[0].startswith("The log barrier wins") and "7 of 7 measures, cubic on 5." in conclusion[0]
    )
    assert "Distance from the closed form, converged: log 2 mm, cubic 4 mm (2×)." in conclusion


def test_convergence_is_checked_and_not_assumed(tmp_path):
    cut = conclude(study_of(tmp_path, {"log": {"retried_steps": 3}}))[3]
    assert "no unconverged step" in cut and "substeps: log 3 of 100" in cut
    missed = conclude(study_of(tmp_path, {"log": {"unconverged_steps": 2}}))[3]
    assert "no unconverged step" not in missed and "Unconverged steps: log 2 of 100." in missed


def test_a_run_that_stopped_cannot_win_by_its_few_iterations(tmp_path):
    verdict = conclude(study_of(tmp_path, budgeted={"cubic": {"status": "diverged", "cg_iterations": 1}}))[0]
    assert verdict.startswith("The quadratic and log barriers tie") and "stopped early: cubic" in verdict


def test_an_artifact_is_placed_in_its_run_and_on_its_row(tmp_path):
    study = study_of(tmp_path, budgeted={"quadratic": {"z": lambda t: 0.02 * (0.305 < t < 0.405)}})
    conclusion = conclude(study)
    assert "Bounce, converged: none. Bounce, budget 8: quadratic 20 mm (block, 0.3 to 0.4 s)." in conclusion
    assert "Snag: in no run of the scene as given." in conclusion

    figure = timeline(study)
    (axes,), (legend,) = figure.axes, figure.legends
    (color,) = (key.get_facecolor() for key in legend.legend_handles if key.get_label() == "bounce")
    lanes = [each for each in axes.collections if tuple(each.get_facecolor()[0]) == color]
    (mark,) = (path.get_extents() for lane in lanes for path in lane.get_paths())
    assert (mark.x0, mark.x1) == pytest.approx((0.3, 0.4))
    assert axes.get_yticklabels()[round(mark.y0)].get_text() == "quadratic, budget 8"
