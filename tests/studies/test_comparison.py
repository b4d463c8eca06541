"""`compare` and its report. The engine's place is taken by free fall, or the runs are made up."""

import os
from pathlib import Path

import numpy as np
import pytest
from moving_block import moving_block
from report_files import Parsed, read_csv
from synthetic_runs import AWKWARD_NAMES, write_run

import cubicsim as cs
from cubicsim.store.chunk import Failure
from cubicsim.studies import pictures, report
from cubicsim.studies.curvature_section import curvatures, typical_contacts
from cubicsim.studies.slope_section import exact_travel
from cubicsim.viewer.graphics import NoGraphics

BRIEF = ("--set", "simulation.duration=0.2", "--quiet")
ONCE = (*BRIEF, "--repeats", 1)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(report, "write", lambda folder, *rest: ({}, folder / "report.html"))


def test_curvature_is_as_published():
    gaps = np.array([1e-9, 0.5e-3, 1.1e-3])
    assert curvatures("cubic", gaps, 1e-3) == pytest.approx([4, 2, 0], abs=1e-5)
    assert curvatures("quadratic", gaps, 1e-3) == pytest.approx([2, 2, 0])
    assert curvatures("quadratic-paper", gaps, 1e-3) == pytest.approx([1000, 1000, 0])


def test_curvature_is_taken_at_the_gaps_that_the_run_had(tmp_path):
    runs = {name: moving_block(tmp_path, gap=0.9e-3, z=lambda t: t > 0.2) for name in ("cubic", "quadratic")}
    found = typical_contacts(runs | {"log": moving_block(tmp_path, z=lambda t: 1)})
    assert {name: [*own.values()] for name, own in found.items()} == {
        "cubic": ["10 (10 to 10)", "0.4 (0.4 to 0.4)"],
        "quadratic": ["10 (10 to 10)", "2 (2 to 2)"],
    }


@pytest.mark.parametrize(
    ("mu", "speed", "travel"), [(0.51, 0.1, 0.05698), (0.49, 0.1, 0.37549), (0.51, 0, 0), (0.6, -1, -0.05180)]
)
def test_the_exact_slope(tmp_path, mu, speed, travel):
    scene = cs.load_scene("slope", mu=mu, speed=speed)
    run = cs.open_run(write_run(tmp_path / "run", scene, lambda time, points: points, count=2))
    assert exact_travel(run, np.array([2.0])) == pytest.approx([travel], abs=1e-5)


def test_compare_slope(opengl, falling, cli):
    outcome = cli("compare", "slope", "--set", "simulation.duration=0.2", "--repeats", 2, "--json")
    assert outcome.status == 0 and "unconverged steps" in outcome.err
    assert {name: each["barrier"] for name, each in outcome.json["barriers"].items()} == {
        "cubic": "cubic",
        "quadratic": "quadratic",
    }
    folder = Path("runs/slope-compare")
    cubic, quadratic = (vars(cs.open_run(folder / name).settings) for name in ("cubic", "quadratic"))
    assert cubic == quadratic | {"barrier": "cubic"} and cubic["retry"] is True
    budgeted = cs.open_run(outcome.json["budgeted"]["cubic"]["out"])
    assert vars(budgeted.settings) == cubic | {"retry": False, "max_iterations": 8}
    assert cs.open_run(folder / "cubic-budget8-mu0.49").settings.friction == 0.49
    verdict = outcome.json["conclusion"][0]
    assert "tie" in verdict and verdict in " ".join(outcome.err.split())
    page = Parsed(folder / "report.html")
    assert "\n".join(["slope: cubic against quadratic", *outcome.json["conclusion"][:3]]) in page.text
    opening = page.tags[page.tags.index("h1") : page.tags.index("h2")]
    assert (
        opening[:5] == ["h1", "p", "p", "p", "div"] and opening.count("table") == 1 and "img" not in opening
    )
    assert len(read_csv(folder / "repeats.csv")) == 2 * 6 * 2
    assert all(each.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for each in folder.glob("*.png"))
    assert b"/Subtype /Image" not in (folder / "budgets.pdf").read_bytes()
    assert cs.open_run(folder / "cubic-mu0.49").settings.friction == 0.49
    assert {row["mu"] for row in read_csv(folder / "slope.csv")} == {"0.49", "0.51"}
    steps = [row for row in read_csv(folder / "steps.csv") if row["barrier"] == "quadratic"]
    assert [int(row["cg_iterations"]) for row in steps] == list(range(1, 21))
    assert [row["time"] for row in steps if row["converged"] == "0"] == ["0.1", "0.2"]
    links = Parsed(folder / "report.html").links
    assert len(links) == 9 and all(link.startswith("data:image/png") for link in links)


def test_names_stay_text_and_missing_pictures_are_named(falling, tmp_path, monkeypatch):
    def no_graphics(*arguments):
        raise NoGraphics("OpenGL is not available")

    monkeypatch.setattr(pictures, "stills", no_graphics)
    scene = cs.Scene(duration=0.05)
    for number, name in enumerate(AWKWARD_NAMES):
        scene.add_springs(name, cs.shapes.box(), position=(2 * number, 0, 0))
    scene._name, scene._metrics = "<i>$", lambda run: {"=2+2": "=3+3", "<u>": 1}
    comparison = cs.compare(scene, ["cubic", "log"], tmp_path / "out", repeats=1)
    page = Parsed(comparison.report)
    assert not set(page.tags) & {"b", "i", "u"} and all(
        name in page.text for name in (*AWKWARD_NAMES, "<i>$")
    )
    assert "Missing picture frames.png" in page.text and len(page.links) == 5
    assert read_csv(tmp_path / "out" / "summary.csv")[0]["'=2+2"] == "'=3+3"
    assert os.listdir(tmp_path) == ["out"]


def test_a_failed_run_is_reported_beside_the_others(opengl, falling, cli, monkeypatch):
    failure = Failure(cs.Status.NOT_FINITE, 0.0, (), None)
    monkeypatch.setattr(falling, "mishap", lambda self: failure if self.settings.barrier == "cubic" else None)
    outcome = cli("compare", "domino-row", "--set", "count=2", *ONCE, "--out", "out", "--json")
    assert outcome.status == 3
    assert [each["status"] for each in outcome.json["barriers"].values()] == ["not_finite", "ok"]
    assert "cubic: NOT_FINITE" in Parsed("out/report.html").text


def test_an_interrupted_comparison_resumes(falling, no_report, cli, monkeypatch):
    def interrupt(self):
        if self.steps_done == 12:
            raise KeyboardInterrupt

    words = ("compare", "domino-row", "--set", "count=2", *ONCE, "--out", "out")
    with monkeypatch.context() as patch:
        patch.setattr(falling, "mishap", interrupt)
        assert cli(*words).status == 130
    assert "--overwrite" in cli(*words).err
    assert cli(*words, "--resume").status == 0
    assert [len(cs.open_run(f"out/{name}").times) for name in ("cubic", "quadratic")] == [21, 21]
    assert cli(*words, "--overwrite").status == 0


@pytest.mark.parametrize(
    ("words", "budget"),
    [
        ("--budget 3", 3),
        ("--set simulation.max_iterations=5", 5),
        ("--set simulation.max_iterations=100", 100),
    ],
)
def test_the_budget_binds_only_the_budgeted_runs(falling, no_report, cli, words, budget):
    assert cli("compare", "domino-row", "--set", "count=2", *ONCE, "--out", "out", *words.split()).status == 0
    assert cs.open_run(f"out/cubic-budget{budget}").settings.max_iterations == budget
    assert cs.open_run("out/cubic").settings.max_iterations == 500


@pytest.mark.parametrize(("own", "limits"), [(5, [500, 5]), (2000, [2000, 8])])
def test_a_scenes_own_limit_is_honoured(falling, no_report, tmp_path, own, limits):
    scene = cs.load_scene(
        "domino-row", count=2, **{"simulation.max_iterations": own, "simulation.duration": 0.1}
    )
    comparison = cs.compare(scene, ["log"], tmp_path / "out", repeats=1)
    assert [runs["log"].settings.max_iterations for runs in (comparison.runs, comparison.budgeted)] == limits


def test_a_comparison_that_began_without_retries_resumes(falling, no_report, cli):
    scene = ("domino-row", "--set", "count=2", *BRIEF)
    assert cli("run", *scene, "--set", "simulation.retry=false", "--out", "out/cubic").status == 0
    Path("out/comparison.json").write_text('{"kind": "cubicsim comparison", "format": 1}')
    assert cli("compare", *scene, "--set", "simulation.duration=0.3", "--out", "out", "--resume").status == 0
    cubic, quadratic = (cs.open_run(f"out/{name}") for name in ("cubic", "quadratic"))
    assert len(cubic.times) == 31 and vars(cubic.settings) == vars(quadratic.settings) | {"barrier": "cubic"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--barriers cubic,quadratik", "quadratic"),
        ("--barriers cubic,cubic", "only once"),
        ("--barrier log", "--barriers"),
        ("--set simulation.retry=true", "retry"),
        ("--budget 0", "budget"),
        ("--repeats 0", "repeats"),
        ("--budget 4 --set simulation.max_iterations=5", "give one"),
        ("--device abacus", "device"),
        ("--out . --overwrite", "never written to"),
        ("--out mine", "cannot write"),
    ],
)
def test_bad_requests_leave_nothing_behind(cli, words, message):
    Path("mine").write_text("mine")
    outcome = cli("compare", "slope", *words.split())
    assert outcome.status == 2 and message in outcome.err
    assert os.listdir() == ["mine"]


def test_a_run_is_not_written_through_a_link(falling, no_report, cli):
    words = ("compare", "domino-row", "--set", "count=2", *ONCE, "--out", "out")
    assert cli(*words).status == 0
    Path("out/cubic-budget8").rename("mine")
    Path("out/cubic-budget8").symlink_to("../mine")
    before = Path("mine/run.json").read_bytes()
    outcome = cli(*words, "--overwrite")
    assert outcome.status == 2 and "cubic-budget8 is a link" in outcome.err
    assert Path("mine/run.json").read_bytes() == before


@pytest.mark.parametrize("gap", [0.9e-3, 0.94e-3, 1.1e-3])
def test_the_verdict_on_the_slope_survives_a_nudge(no_report, tmp_path, gap):
    position = ((0.05 + gap) * np.array([1, 0, 2]) / np.sqrt(5)).tolist()
    comparison = cs.compare(
        cs.load_scene("slope", **{"bodies.block.position": position}), out=tmp_path / "out"
    )
    assert comparison.conclusion[0].startswith("The cubic and quadratic barriers tie")


def test_the_engine_follows_the_exact_slope_under_both_barriers(tmp_path):
    cs.compare("slope", out=tmp_path / "out", repeats=1)
    rows = read_csv(tmp_path / "out" / "slope.csv")
    assert len(rows) == 4 * 201
    for row in rows:
        assert float(row["travel"]) == pytest.approx(float(row["exact_travel"]), rel=0.02, abs=2e-4)
