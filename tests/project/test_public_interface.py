"""What is public stays, and importing it has no side effect."""

import re
import subprocess
import sys
from pathlib import Path

import interface_listing

import cubicsim as cs

CHECKOUT = Path(__file__).resolve().parents[2]

IMPORTING = """
import os, sys
import cubicsim.cli.main
assert "jax" not in sys.modules, "--help would wait for JAX"

import jax
settings, environment = dict(jax.config.values), dict(os.environ)
from cubicsim import *
changed = [name for name, value in settings.items() if jax.config.values[name] != value]
assert not changed, changed
assert dict(os.environ) == environment
loaded = {"polyscope", "matplotlib", "meshio"} & sys.modules.keys()
assert not loaded, loaded
"""


def test_no_promise_is_broken():
    actual = interface_listing.actual()
    # Arguments with defaults may be added after those that were promised.
    kept = actual | {line[: added.start()] + ")" for line in actual for added in re.finditer(r", \w+=", line)}
    kept |= {re.sub(r", \*(, \w+=[^,]+)+(?=, \*\*)", "", line) for line in actual}  # or before **keywords
    assert sorted(interface_listing.promised() - kept) == []


def test_nothing_is_public_unseen():
    new = sorted(interface_listing.actual() - interface_listing.promised())
    assert new == [], "make these private, or promise them: python tests/project/interface_listing.py"


def test_the_reference_has_every_name():
    page = (CHECKOUT / "docs" / "python.md").read_text(encoding="utf-8")
    code = " ".join(page.replace("```", "`").split("`")[1::2])
    words = set(code.translate(str.maketrans("().,", "    ")).split())
    assert sorted(set(cs.__all__) - words) == []


def test_importing_changes_no_setting_and_loads_no_graphics():
    done = subprocess.run(
        [sys.executable, "-c", IMPORTING], cwd=CHECKOUT, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
