"""The clock's controls, and what is drawn."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

import numpy as np
from polyscope import imgui

from cubicsim.viewer.clock import Clock
from cubicsim.viewer.looks import AXES, COLORINGS, Slice
from cubicsim.viewer.panels.widgets import pressed
from cubicsim.viewer.stage import Stage

WIDTH = 520  # pixels, at a scale of 1


def transport(clock: Clock, scale: float) -> None:
    imgui.SetNextItemWidth(WIDTH * scale)
    moved, time = imgui.SliderFloat("##time", clock.time, 0.0, clock.end, "t = %.4g s")
    if moved:
        clock.seek(time)
    if imgui.Button("Pause###play" if clock.playing else "Play###play", (70 * scale, 0)) or pressed("Space"):
        clock.toggle()
    for caption, key, frames in (("< Step", "LeftArrow", -1), ("Step >", "RightArrow", 1)):
        imgui.SameLine()
        if imgui.Button(caption) or pressed(key, repeat=True):
            clock.step(frames)
    for key, time in (("Home", 0.0), ("End", clock.end)):
        if pressed(key):
            clock.seek(time)
    imgui.SameLine()
    imgui.SetNextItemWidth(200 * scale)
    flags = imgui.ImGuiSliderFlags_Logarithmic | imgui.ImGuiSliderFlags_AlwaysClamp
    _, clock.speed = imgui.SliderFloat("##speed", clock.speed, 0.001, 20.0, "speed %.3f x", flags)
    imgui.SameLine()
    _, clock.looping = imgui.Checkbox("loop", clock.looping)


def options(stage: Stage, scale: float) -> None:
    look = stage.look
    imgui.SetNextItemWidth(90 * scale)
    look.color = COLORINGS[imgui.Combo("##colour", COLORINGS.index(look.color), COLORINGS)[1]]
    for name in ("wireframe", "contacts", "forces", "see_through"):
        imgui.SameLine()
        setattr(look, name, imgui.Checkbox(name.replace("_", " "), getattr(look, name))[1])

    imgui.SetNextItemWidth(90 * scale)
    choices = ["whole", *(f"slice {axis}" for axis in AXES)]
    changed, choice = imgui.Combo("##slice", look.slice.axis + 1 if look.slice else 0, choices)
    if changed:
        look.slice = Slice(choice - 1, None) if choice else None
    if look.slice:
        imgui.SameLine()
        imgui.SetNextItemWidth((WIDTH - 98) * scale)
        # The slider's float32 goes from 0 to 1, since the action may be far from the origin.
        low, high = stage.span(look.slice.axis)
        at = (low + high) / 2 if look.slice.at is None else look.slice.at
        text = f"{AXES[look.slice.axis]} = {at:.4g} m"
        flags = imgui.ImGuiSliderFlags_NoInput | imgui.ImGuiSliderFlags_NoRoundToFormat
        moved, share = imgui.SliderFloat(
            "##at", float(np.interp(at, (low, high), (0, 1))), 0.0, 1.0, text, flags
        )
        if moved:
            look.slice = look.slice._replace(at=low + share * (high - low))
