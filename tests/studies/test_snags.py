"""Snags in made-up chains of dominoes: finding them, showing the worst, and what they say of Ando's claim."""

import subprocess
from dataclasses import replace

import imageio_ffmpeg
import numpy as np
import pytest
from report_files import Parsed, read_csv
from scipy.spatial.transform import Rotation
from synthetic_runs import write_run

import cubicsim as cs
from cubicsim.studies import report, snag_section
from cubicsim.studies.claim import on_the_claim
from cubicsim.studies.conclusion import conclude
from cubicsim.studies.dominoes import measure_chain
from cubicsim.studies.page import Page
from cubicsim.studies.study import Study, Trial

CLEAN = [0.6, 0.6, 0.6]


def toppling(folder, kept, barrier="cubic", interval=0.3, stall=None):
    """Piece i turns at 2 rad/s from i·interval on, and keeps a share of that once the next one starts.

    Piece 0 stands still for 0.05 s from the time `stall`.
    """

    def motion(time, points):
        pieces = points.reshape(-1, 8, 3).copy()
        for index, piece in enumerate(pieces):
            own = max(time - index * interval, 0)
            own -= np.clip(time - stall, 0, 0.05) if stall and not index else 0
            angle = 2 * (min(own, interval) + kept[index] * max(own - interval, 0))
            foot = (piece[:, 0].max(), 0, piece[:, 2].min())
            piece[:] = Rotation.from_euler("y", min(angle, 1.5)).apply(piece - foot) + foot
        return pieces.reshape(-1, 3)

    scene = cs.load_scene("domino-row", count=len(kept), **{"contact.barrier": barrier})
    place = folder / f"run-{len(list(folder.iterdir()))}"
    return cs.open_run(write_run(place, scene, motion, count=131, metrics={"fall_times": []}))


def study_of(folder, converged=CLEAN, **budgeted):
    """The cubic's runs are clean. The arguments are for the quadratic's."""
    cubic = toppling(folder, CLEAN)
    return Study(
        Trial(None, {"cubic": cubic, "quadratic": toppling(folder, converged, "quadratic")}),
        Trial(8, {"cubic": cubic, "quadratic": toppling(folder, barrier="quadratic", **budgeted)}),
    )


def pictures_of(film):
    """Each as a row of grey levels."""
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        "-i",
        film,
        "-s",
        "100x50",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "gray",
    ]
    data = subprocess.run([*command, "-"], capture_output=True, check=True).stdout
    return np.frombuffer(data, np.uint8).reshape(-1, 100 * 50).astype(int)


def found(study, artifact):
    return [
        (barrier, name, event.body, round(event.start, 2))
        for name, events in study.events.items()
        for barrier, own in events.items()
        for event in own[artifact]
    ]


def test_the_chain_is_measured_as_it_was_made(tmp_path):
    chain = measure_chain(toppling(tmp_path, [0.6, 0.6, 0.1, 0.6]))
    assert chain.fall_times == pytest.approx([0.27, 0.57, 0.87, 1.17])  # 30° at 2 rad/s takes 0.262 s
    assert chain.wave_speed == pytest.approx(0.15 / 0.3)
    assert [touch.snag for touch in chain.touches] == pytest.approx([0.4, 0.4, 0.9])
    assert (chain.touch_of(2).time, chain.touch_of(2).before) == pytest.approx((0.91, 0.5))


@pytest.mark.parametrize("interval", [0.3, 0.36], ids=["on time", "in a slower wave"])
def test_a_piece_that_nearly_stops_at_its_push_snags(tmp_path, interval):
    study = study_of(tmp_path, kept=[0.5, 0.07, 0.6], interval=interval)
    assert found(study, "snag") == [("quadratic", "budget 8", "piece-1", round(2 * interval + 0.01, 2))]
    assert study.events["budget 8"]["quadratic"]["snag"][0].size == pytest.approx(93)


def test_a_hard_push_that_the_converged_motion_has_too_is_no_snag(tmp_path):
    runs = {name: toppling(tmp_path, [0.6, 0.07, 0.6], name) for name in ("cubic", "quadratic")}
    assert found(Study(Trial(None, runs), Trial(8, runs)), "snag") == []


def test_a_converged_run_can_snag(tmp_path):
    study = study_of(tmp_path, converged=[0.1, 0.6, 0.6], kept=CLEAN)
    assert found(study, "snag") == [("quadratic", "converged", "piece-0", 0.31)]


def test_a_stop_and_go_after_the_push_is_jitter(tmp_path):
    study = study_of(tmp_path, kept=CLEAN, stall=0.7)
    assert found(study, "snag") == []
    assert [event[:3] for event in found(study, "jitter")] == [("quadratic", "budget 8", "piece-0")]


def test_a_stop_and_go_at_the_push_is_only_a_snag(tmp_path):
    study = study_of(tmp_path, kept=[1, 0.6, 0.6], stall=0.3)
    assert [event[2] for event in found(study, "snag")] == ["piece-0"] and found(study, "jitter") == []


def test_the_report_shows_the_worst_snag_beside_the_same_push(opengl, tmp_path, monkeypatch):
    monkeypatch.setattr(snag_section, "_FILM_FRAMES", 3)
    monkeypatch.setattr(report, "add_frames", lambda page, runs: None)
    study, out = study_of(tmp_path, kept=[0.3, 0, 0.6]), tmp_path / "out"
    pushes = snag_section.worst_snag(study)
    assert [(push.label, push.touch.pusher) for push in pushes] == [
        ("quadratic, budget 8", 1),
        ("quadratic, converged", 1),
        ("cubic, budget 8", 1),
    ]
    table, path = report.write(out, study, conclude(study), [])
    assert [own["budgeted: worst snag"] for own in table.values()] == pytest.approx([0.4, 1.0])
    page = Parsed(path)
    assert "piece 1 touches piece 2 at 0.61 s" in page.text and "Ryoichi Ando" in page.text
    assert "loses 100% of its speed, where the converged motion loses 40%" in page.text
    assert len(page.links) == len([*out.glob("*.png"), out / "snag.mp4"]) and (out / "snag.png").exists()
    first, _, last = pictures_of(out / "snag.mp4")
    top = slice(len(first) // 2)  # the pieces, without the plot
    assert np.mean(abs(first[top] - last[top]) > 50) > 0.01
    snags = [row for row in read_csv(out / "artifacts.csv") if row["artifact"] == "snag"]
    assert [(row["body"], row["start"]) for row in snags] == [("piece-0", "0.31"), ("piece-1", "0.61")]
    report.remove(out)
    assert list(out.iterdir()) == []


def test_a_film_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    page = Page(tmp_path, "title")
    page.film("snag", iter([np.zeros((2, 2, 3), np.uint8)]), 8, "caption")
    assert "Missing film snag.mp4" in Parsed(page.write()).text


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("chains"), kept=CLEAN)


@pytest.mark.parametrize(
    ("snagging", "words"),
    [
        ({}, "is not reproduced: neither"),
        ({("quadratic", 8): 1}, "is not reproduced: on no budget"),
        ({("cubic", 8): 9}, "is not reproduced: on no budget"),
        ({("quadratic", 8): 9, ("cubic", 8): 9}, "is not reproduced: on no budget"),
        (
            {("quadratic", 8): 9},
            "in part: it snags more often than the cubic on a budget of 8 (9 against 0 of 20",
        ),
        ({("quadratic", 8): 9, ("cubic", 2): 9}, "less often on 2, and converged neither snags."),
        ({("quadratic", 8): 9, ("cubic", 2): 1}, "not clearly more or less on 2"),
        ({("quadratic", None): 9}, "is reproduced: even converged"),
    ],
)
def test_the_claim_follows_the_counts(clean, snagging, words):
    """`snagging` has the number of repeats in which the first piece is stopped dead."""
    further = [
        replace(
            each,
            budget=budget,
            repeat=repeat,
            losses=each.losses | ({0: 1.0} if repeat <= snagging.get((each.barrier, budget), 0) else {}),
        )
        for each in clean.outcomes[:2]
        for budget in (None, 2, 8)
        for repeat in range(1, 10)
    ]
    assert words in on_the_claim(replace(clean, further=tuple(further)))


def test_the_claim_needs_both_barriers(clean):
    alone = Study(*(Trial(trial.budget, {"cubic": trial.runs["cubic"]}) for trial in clean.trials))
    assert "is not tested here" in on_the_claim(alone)
