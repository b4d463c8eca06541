"""The commands as a user meets them, with free fall for an engine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cubicsim as cs
from cubicsim.store.chunk import Failure

PROMISED = (
    "status device precision steps sim_time compile_seconds run_seconds newton_iterations cg_iterations "
    "unconverged_steps float64_fallbacks min_gap metrics"
)

pytestmark = pytest.mark.usefixtures("falling")


def test_help_imports_neither_jax_nor_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "cubicsim", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "check" in done.stdout and "jax" not in done.stderr and "pydantic" not in done.stderr


def test_run_reports_progress_the_device_and_the_metrics(cli):
    done = cli("run", "slope", "--device", "cpu")
    assert done.status == 0 and len(cs.open_run("runs/slope").times) == 201
    assert all(word in done.out for word in ("cpu", "expected_acceleration", "20 steps, into substeps"))
    assert all(word in done.err for word in ("left", "contacts", "iterations"))
    assert cli("run", "slope").status == 2
    assert vars(cli("run", "slope", "--overwrite", "--quiet")) == {"status": 0, "out": "", "err": ""}


def test_the_bar_on_a_terminal_shows_a_name_as_text(cli, monkeypatch):
    Path("[bold]a.toml").write_text("[[bodies]]\nname = 'a'\nkind = 'solid'\nbox = {}")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    done = cli("run", "[bold]a.toml")
    assert done.status == 0 and "[bold]a" in done.err


def test_json_is_alone_on_standard_output(cli):
    Path("loud.py").write_text(
        "import cubicsim as cs\ndef build(mu=0.3):\n    print('hello')\n    "
        "return cs.load_scene('slope', mu=mu)\n"
        "def metrics(run, mu):\n    return {'mu': mu, 'odd': float('nan'), 'ends': run.times[[0, -1]]}"
    )
    options = ["--set", "mu=0.49", "--set", "simulation.duration = 0.5", "--precision", "float64"]
    done = cli("run", "loud.py", "--json", "--barrier", "log", *options)
    assert set(PROMISED.split()) <= set(done.json) and "hello" in done.err
    assert [done.json[name] for name in ("status", "precision", "barrier", "steps")] == [
        "ok",
        "float64",
        "log",
        50,
    ]
    assert (
        done.json["metrics"]
        == cs.open_run("runs/loud").metrics
        == {"mu": 0.49, "odd": None, "ends": [0, 0.5]}
    )


def test_faulty_metrics_do_not_cost_the_run(cli):
    Path("s.py").write_text(
        "import cubicsim as cs\nbuild = lambda: cs.load_scene('slope')\nmetrics = lambda run: 1 / 0"
    )
    done = cli("run", "s.py")
    assert done.status == 0 and "line 3: ZeroDivisionError" in done.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu slope", "Did you mean 'run'"),
        ("run slope --overwite", "Did you mean '--overwrite'"),
        ("run slope mu=1", "Did you mean --set mu=1"),
        ("run slop", "Did you mean 'slope'"),
        ("run missing.toml", "no scene file"),
        ("run " + "x" * 5000 + ".toml", "no scene file"),
        ("run slope --out " + "x" * 5000, "cannot write"),
        ("run slope --set mu", "KEY=VALUE"),
        ("run slope --set moo=1", "unknown parameter 'moo'"),
        ("run slope --set mu=-1", "mu=-1"),
        ("run slope --set mu=nan", "mu must be finite"),
        ("run slope --set kind=rigd", "Did you mean 'rigid'"),
        ("run domino-row --set count=0", "no body"),
        ("run slope --barrier cubik", "Did you mean 'cubic'"),
        ("run slope --device tpu", "device"),
        ("run slope --set bodies.block.position=[0,0,0]", "'block' reaches 0.05 m behind the plane 'slope'"),
        ("check runs/nothing", "no scene file or run folder"),
        ("check .", "not a run folder"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_exits_with_2_and_writes_nothing(cli, words, message):
    done = cli(*words.split())
    assert (done.status, done.out, list(Path().iterdir())) == (2, "", [])
    assert message in done.err


def test_bad_input_is_json_too(cli):
    assert cli("run", "slop", "--json").json["status"] == "bad_input"


def test_gpu_is_taken_where_there_is_one_and_explained_where_not(cli):
    import jax

    has_gpu = jax.default_backend() == "gpu"
    assert cli("run", "slope", "--json").json["device"] == ("gpu" if has_gpu else "cpu")
    done = cli("run", "slope", "--device", "gpu", "--overwrite")
    assert (done.status, "jax[cuda12]" in done.err) == ((0, False) if has_gpu else (2, True))


def test_a_failure_exits_with_3_and_its_name(cli, falling, monkeypatch):
    failure = Failure(cs.Status.STRAIN_LIMIT, 0.3, ("block",), (0, 0, 1))
    monkeypatch.setattr(falling, "mishap", lambda stepper: failure if stepper.steps_done == 30 else None)
    done = cli("run", "slope", "--json", "--quiet")
    assert (done.status, done.json["status"], done.json["frames"]) == (3, "strain_limit", 31)
    assert "at 0.3 s" in done.err and "'block', near [0, 0, 1]" in done.err


def test_scenes_lists_parameters(cli):
    assert "mu=0.51" in cli("scenes").out
    assert cli("scenes", "--json").json["scenes"]["pile"]["parameters"] == {"count": 8}


def test_check_names_every_pair_and_marks_its_elements(cli):
    assert cli("check", "pile").status == 0 and not Path("runs").exists()
    for _ in range(2):
        moves = ["--set", "bodies.cube-0.position.2=0", "--set", "bodies.cube-3.position.2=0.38"]
        done = cli("check", "pile", "--json", *moves)
    assert done.status == 2 and done.json["out"] in done.err
    assert [found["bodies"] for found in done.json["intersections"]] == [
        ["cube-0", "floor"],
        ["cube-2", "cube-3"],
    ]
    run = cs.open_run(done.json["out"])
    assert (run.status, len(run.times)) == ("check", 1)
    assert set(np.unique(run._marks.triangles // 125)) == {2, 3}
    assert set(np.flatnonzero(run.positions[0, :, 2] <= 0)) <= set(run._marks.vertices)


def test_check_of_a_mesh_marks_what_ipctk_finds(cli, shared_data):
    ipctk = pytest.importorskip("ipctk")
    assert cli("check", shared_data / "meshes" / "spot_control_mesh.obj", "--out", "spot").status == 2
    run = cs.open_run("spot")
    points = run.positions[0]
    crossing = {
        tuple(triangle)
        for triangle in run.triangles
        for edge in run.edges[~np.isin(run.edges, triangle).any(axis=1)]
        if ipctk.is_edge_intersecting_triangle(*points[edge], *points[triangle])
    }
    assert crossing and crossing == set(map(tuple, run._marks.triangles))


def test_check_of_a_run_finds_the_first_frame_that_intersects(cli):
    short = ["pile", "--set", "count=1", "--set"]
    cli("run", *short, "simulation.duration=0.04")
    assert cli("check", "runs/pile").status == 0
    cli("run", *short, "simulation.duration=0.06", "--resume")
    done = cli("check", "runs/pile", "--json")
    assert (done.status, done.json["intersecting_frames"], done.json["intersections"][0]["frame"]) == (
        3,
        2,
        5,
    )
