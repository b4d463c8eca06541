"""The values of a sweep, its table and its plot: nothing here simulates."""

import csv

import numpy as np
import pytest
from PIL import Image

import cubicsim as cs
from cubicsim.sweeps.cluster import cluster_options
from cubicsim.sweeps.grid import checked_axes, combinations, parse_vary
from cubicsim.sweeps.plotting import plot_sweep
from cubicsim.sweeps.results import sign_changes, write_worlds


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.1:0.5:5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("4:1:4", [4, 3, 2, 1]),
        ("0:1:3", [0.0, 0.5, 1.0]),
        ("1e5, 1e6", [1e5, 1e6]),
        (".5,2.", [0.5, 2.0]),
        ("cubic,log", ["cubic", "log"]),
        ("true,false", [True, False]),
        ("[0,0,-1],[0,0,-9.81]", [[0, 0, -1], [0, 0, -9.81]]),
        ('"a,b.obj","c:d.obj"', ["a,b.obj", "c:d.obj"]),
        ("10:20:11", list(range(10, 21))),  # TOML would read a time of day
    ],
)
def test_values_are_read(text, values):
    read = parse_vary([f"key={text}"])["key"]
    assert read == values
    assert list(map(type, read)) == list(map(type, values))


@pytest.mark.parametrize(
    "words",
    [
        ["mu"],
        ["mu="],
        ["mu=0:1"],
        ["mu=0:1:0"],
        ["mu=0:1:1"],
        ["mu=0:x:3"],
        ["mu=0:1:2.5"],
        ["mu=0:inf:3"],
        ["mu=1,,2"],
        ["mu=0:1:1e12"],
        ["mu=1", "mu=2"],
        ["a=0:1:2000", "b=0:1:2000"],
    ],
)
def test_bad_values_are_refused(words):
    with pytest.raises(cs.SceneError):
        checked_axes(parse_vary(words))


def test_the_last_key_changes_fastest():
    grid = combinations(checked_axes({"a": np.array([1, 2]), "b": ("x", "y")}))
    assert [(world["a"], world["b"]) for world in grid] == [(1, "x"), (1, "y"), (2, "x"), (2, "y")]


def rows_of(values, **metrics):
    return [
        {
            "world": i,
            "values": {"k": x},
            "status": "ok",
            "metrics": {name: f(x) for name, f in metrics.items()},
        }
        for i, x in enumerate(values)
    ]


def test_a_single_change_of_sign_is_found():
    rows = rows_of([3, 0, 1, 2], line=lambda x: 2 * x - 2.5, wave=lambda x: (-1) ** x, flag=lambda x: x > 1)
    assert sign_changes(rows) == {"line": pytest.approx(1.25)}


def test_users_text_stays_text(tmp_path):
    rows = rows_of(["=1+1", r"$\bad{$"], status=len, **{"@sum": lambda x: [1, 2], "$^$": len})
    with write_worlds(tmp_path / "t.csv", rows).open(newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["k"], first["status"], first["metrics.status"], first["'@sum"]) == (
        "'=1+1",
        "ok",
        "4",
        "[1, 2]",
    )
    assert np.asarray(Image.open(plot_sweep(tmp_path / "p.png", "$_$", rows))).std() > 0


def test_a_cluster_is_joined_only_when_asked_or_under_slurm(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert cluster_options(None, None, None) is None
    options = cluster_options("127.0.0.1:5000", 2, 1)
    assert options["coordinator_bind_address"] == "127.0.0.1:5000"
    assert options["cluster_detection_method"] == "deactivate"
    for bad in [("127.0.0.1:5000", 2, None), ("127.0.0.1", 2, 0), ("127.0.0.1:5000", 2, 2), (None, 0, None)]:
        with pytest.raises(cs.SceneError):
            cluster_options(*bad)
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "2", "PROCID": "0", "LOCALID": "0"}
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert cluster_options(None, None, None)["cluster_detection_method"] == "slurm"
    assert cluster_options(None, 1, None) is None
