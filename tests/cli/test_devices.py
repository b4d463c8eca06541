"""What is said where a GPU cannot be had, and which card a Slurm task takes."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import cubicsim as cs
from cubicsim.run import devices
from cubicsim.sweeps.cluster import cluster_options

FAILS_TO_LOAD = "def initialize():\n    raise RuntimeError('cuDNN 8 is too old')"
FAILS_TO_START = """
def initialize():
    from jax.extend.backend import register_backend_factory

    def start():
        raise RuntimeError("cuDNN 8 is too old")

    register_backend_factory("rocm", start, priority=500, fail_quietly=False)
"""
CHOOSE = """
import sys
from cubicsim import SceneError
from cubicsim.run.devices import choose_device

for wanted in sys.argv[1:]:
    try:
        print(choose_device(wanted).platform)
    except SceneError as error:
        print(error)
"""


def choose(folder, plugin, *wanted, platforms=""):
    """JAX starts its backends once, so each case has a process of its own."""
    (folder / "plugin.py").write_text(plugin)
    (info := folder / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda99 = plugin\n")
    path = os.pathsep.join([str(folder), *sys.path])
    hidden = {"PYTHONPATH": path, "JAX_PLATFORMS": platforms, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", CHOOSE, *wanted], env=os.environ | hidden, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines(), done.stderr


@pytest.mark.parametrize("plugin", [FAILS_TO_LOAD, FAILS_TO_START], ids=["load", "start"])
def test_a_plugin_that_fails_says_why_once(tmp_path, plugin):
    (*chosen, refusal), notes = choose(tmp_path, plugin, "cpu", "auto", "auto", "gpu")
    assert chosen == ["cpu"] * 3
    assert notes.count("running on the CPU") == 1 and "cuDNN 8 is too old" in notes
    assert "xla_cuda99" in refusal and "cuDNN 8 is too old" in refusal and "pip install" not in refusal


def test_jax_platforms_without_a_card_is_named(tmp_path):
    (auto, cpu), _ = choose(tmp_path, FAILS_TO_LOAD, "auto", "cpu", platforms="cuda")
    assert "JAX finds no GPU" in auto and "cuDNN 8 is too old" in auto and "unset JAX_PLATFORMS" in auto
    assert "JAX_PLATFORMS=cuda leaves JAX without a CPU" in cpu


@pytest.mark.parametrize(
    ("visible", "per_task", "cards"),
    [
        ("0", "1", [0]),  # --gpus-per-task=1, where cgroups renumber the card
        ("3", "1", [0]),  # and where they do not
        ("GPU-8f2a", "a100:1", [0]),
        ("6,7", "2", [0, 1]),
        ("0,1,2,3,4,5,6,7", "2", [6, 7]),  # with --gpu-bind=none
        ("0,1,2,3", "", [3]),  # --gres=gpu:4
        ("0,1", "", [1]),  # more tasks than cards
        ("", "", None),
    ],
)
def test_a_slurm_task_takes_a_card_that_it_can_see(monkeypatch, visible, per_task, cards):
    step = {"JOB_ID": "1", "STEP_NODELIST": "localhost", "NTASKS": "4", "PROCID": "3", "LOCALID": "3"}
    for name, value in (step | {"GPUS_PER_TASK": per_task}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cluster_options(None, None, None).get("local_device_ids") == cards


def test_auto_takes_the_gpu_only_for_a_scene_that_fills_it_and_says_which(monkeypatch, caplog):
    found = {name: SimpleNamespace(platform=name, device_kind=f"a {name}") for name in ("cpu", "gpu")}
    monkeypatch.setattr(devices, "_first_device", found.get)
    devices._note_once.cache_clear()
    for scene, platform in [(cs.load_scene("domino"), "cpu"), (cs.load_scene("drape", cells=64), "gpu")]:
        assert devices.choose_device("auto", scene._draft().description.moving_vertices) is found[platform]
        assert f"running on the {platform.upper()}" in caplog.messages[-1]
    assert devices.choose_device("gpu", 8) is found["gpu"]
    assert devices.choose_device("cpu", 10**6) is found["cpu"]
    del found["cpu"]
    assert devices.choose_device("auto", 8) is found["gpu"]
