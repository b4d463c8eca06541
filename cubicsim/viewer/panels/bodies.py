"""The list of bodies, to hide or pick one, and the picked one's figures."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui

from cubicsim.viewer.panels.widgets import labelled
from cubicsim.viewer.stage import Stage

_ROWS = 5  # that are in sight


class BodyList:
    def __init__(self) -> None:
        self._filter = ""
        self._listed_pick: str | None = None

    def draw(self, stage: Stage, time: float) -> bool:
        """Whether the camera was told to follow another body, or none."""
        look = stage.look
        names = [name for name in stage.names if self._filter.lower() in name.lower()]
        changed, shown = imgui.Checkbox("##all", not set(names) <= set(look.hide))
        if changed:
            _show(stage, names, shown)
        imgui.SameLine()
        imgui.SetNextItemWidth(-1)
        _, self._filter = imgui.InputTextWithHint("##filter", "filter the bodies", self._filter)
        imgui.BeginChild("bodies", (0, min(len(stage.names), _ROWS) * imgui.GetFrameHeightWithSpacing() + 2))
        self._rows(stage, names)
        imgui.EndChild()
        imgui.Separator()
        if stage.picked is None:
            imgui.TextWrapped("Click a body or its name to pick it.")
            return False
        return _figures(stage, *stage.picked, time)

    def _rows(self, stage: Stage, names: list[str]) -> None:
        """Only those in sight are made, so that thousands cost nothing."""
        picked, pitch = stage.picked and stage.picked[1], imgui.GetFrameHeightWithSpacing()
        first, count = int(imgui.GetScrollY() / pitch), int(imgui.GetWindowHeight() / pitch)
        if picked != self._listed_pick and picked in names and picked not in names[first : first + count]:
            imgui.SetScrollY(pitch * names.index(picked))
        self._listed_pick = picked
        for row, name in enumerate(names[first : first + count + 2], first):
            imgui.SetCursorPosY(row * pitch)
            changed, shown = imgui.Checkbox(f"##shown {row}", name not in stage.look.hide)
            if changed:
                _show(stage, [name], shown)
            imgui.SameLine()
            if imgui.Selectable(labelled(name, row), name == picked):
                run = next(n for n, track in enumerate(stage.tracks) if name in track.surface.number_of)
                stage.picked = None if name == picked else (run, name)
        imgui.SetCursorPosY(len(names) * pitch)
        imgui.Dummy((0, 0))


def _show(stage: Stage, names: list[str], shown: bool) -> None:
    hidden = set(stage.look.hide)
    stage.look.hide = tuple(sorted(hidden - set(names) if shown else hidden | set(names)))


def _figures(stage: Stage, run: int, name: str, time: float) -> bool:
    track = stage.tracks[run]
    frame, number, vertices = track.frame_at(time), track.surface.number_of[name], track.vertices_of(name)
    imgui.TextUnformatted(name)
    imgui.TextUnformatted(f"contact force {np.linalg.norm(track.frames.body_forces[frame, number]):.4g} N")
    if not len(vertices):
        imgui.TextUnformatted("a plane")
        return False
    imgui.TextUnformatted(f"{track.surface.bodies[number].kind}, {len(vertices):,} vertices")
    imgui.TextUnformatted(
        "at {:.3g}, {:.3g}, {:.3g} m".format(*track.frames.positions[frame, vertices].mean(axis=0).round(6))
    )
    imgui.TextUnformatted(
        f"speed {np.linalg.norm(track.frames.velocities[frame, vertices].mean(axis=0)):.4g} m/s"
    )
    changed, follows = imgui.Checkbox("follow it", stage.look.look_at == name)
    if changed:
        stage.look.look_at = name if follows else None
    return changed
