"""What the panels share."""

# mypy: disable-error-code="attr-defined"
# Polyscope fills its imgui and implot modules at import, out of mypy's sight.

from collections.abc import Iterator
from contextlib import contextmanager

from polyscope import imgui


@contextmanager
def fixed(name: str, corner: tuple[float, float], size: tuple[float, float]) -> Iterator[None]:
    imgui.SetNextWindowPos(corner)
    imgui.SetNextWindowSize(size)
    imgui.SetNextWindowBgAlpha(1.0)
    still = imgui.ImGuiWindowFlags_NoMove | imgui.ImGuiWindowFlags_NoScrollWithMouse
    imgui.Begin(name, imgui.ImGuiWindowFlags_NoDecoration | still)
    try:
        yield
    finally:
        imgui.End()


def pressed(key: str, repeat: bool = False) -> bool:
    return not imgui.GetIO().WantTextInput and imgui.IsKeyPressed(getattr(imgui, f"ImGuiKey_{key}"), repeat)


def is_right_click() -> bool:
    return imgui.IsMouseReleased(imgui.ImGuiMouseButton_Right)


def is_in_use() -> bool:
    io = imgui.GetIO()
    return bool(any(io.MouseDelta) or io.MouseWheel or imgui.IsAnyMouseDown() or io.WantTextInput)


def labelled(text: str, key: object) -> str:
    """A user's text as a widget's label, in which ## would begin its identity."""
    return f"{text.replace('#', '# ')} ##{key}"
