"""Drawing scenery with OpenGL, into a texture."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cubicsim.viewer import lighting
from cubicsim.viewer.camera import Camera
from cubicsim.viewer.scenery import UNCUT, Batch, Patch, Scenery

_GLSL = Path(__file__).with_name("glsl")
_GL_CLIP_DISTANCE0 = 0x3000
_ATTRIBUTES = {"in_point": 3, "in_normal": 3, "in_front": 3, "in_back": 3, "in_body": 1}
_FADE, _TILE, _VEIL = 0.75, 0.1, 0.055


@dataclass(frozen=True)
class Shot:
    scenery: Scenery
    camera: Camera
    cell: tuple[int, int, int, int]  # left, top, width and height, in pixels


class Renderer:
    """`load` some shots, `expose` each sample of them, and `develop` the picture."""

    def __init__(self, context: Any) -> None:
        self._gl, self.size = context, (0, 0)
        self._programs: dict[tuple[str, bool], Any] = {}
        self._arrays: dict[tuple, Any] = {}
        self._of_size, self._of_shots = ExitStack(), ExitStack()
        self._shots: list[Shot] = []
        self._atlas = context.depth_texture(lighting.ATLAS)
        self._shadows = context.framebuffer(depth_attachment=self._atlas)

    def close(self) -> None:
        self._of_shots.close()
        self._of_size.close()
        for resource in (self._shadows, self._atlas, *self._programs.values()):
            resource.release()

    def load(self, shots: list[Shot], size: tuple[int, int]) -> None:
        if size != self.size:
            self._resize(size)
        if [id(shot.scenery) for shot in shots] != [id(shot.scenery) for shot in self._shots]:
            self._of_shots.close()
            self._arrays.clear()
        self._shots = shots

    def draw(self, samples: int, background: tuple[float, ...] | None) -> None:
        """The whole picture. No samples make a draft, which has sharp shadows and jagged edges."""
        for sample in range(samples or 1):
            self.expose(sample, samples)
        self.develop(samples, background)

    def expose(self, sample: int, samples: int) -> None:
        gl = self._gl
        with self._drawing():
            self._clear(self._sample)
            for shot in self._shots:
                lights = lighting.lights(sample, samples, shot.camera, shot.scenery.corners, not samples)
                self._cast_shadows(shot.scenery, lights)
                self._shade(shot, lights, lighting.nudge(sample, samples or 1))
            if samples:
                self._sum.use()
                gl.enable_only(gl.BLEND if sample else gl.NOTHING)
                gl.blend_func = gl.ONE, gl.ONE
                self._cover("add", self._sample)

    def develop(self, samples: int, background: tuple[float, ...] | None) -> None:
        with self._drawing():
            self._picture.use()
            behind = (0, 0, 0, 0) if background is None else (*background, 1)
            self._cover(
                "develop", self._sum if samples else self._sample, samples=samples or 1, background=behind
            )

    @property
    def texture(self) -> int:
        """The picture's name in OpenGL."""
        return self._picture.color_attachments[0].glo

    def pixels(self) -> np.ndarray:
        """(height, width, 4) bytes, with straight alpha."""
        return np.frombuffer(self._picture.read(components=4), np.uint8).reshape(*self.size[::-1], 4)

    def finish(self) -> None:
        self._gl.finish()

    def body_at(self, x: int, y: int) -> tuple[int, int] | None:
        """The numbers of the shot and of the body that a pixel shows."""
        for number, shot in enumerate(self._shots):
            left, top, width, height = shot.cell
            if not (0 <= x - left < width and 0 <= y - top < height):
                continue
            target = self._sample  # its floats hold any body's number
            with self._drawing():
                self._clear(target)
                camera = self._look_through(shot, target, np.zeros(2))
                self._gl.enable_only(self._gl.DEPTH_TEST)
                solid = [batch for batch in shot.scenery.batches if batch.shadowed]
                self._triangles(self._program("number"), solid, shot.scenery, camera=camera)
                found = target.read((x, self.size[1] - 1 - y, 1, 1), components=1, dtype="f4")
            if body := round(float(np.frombuffer(found, np.float32)[0])):
                return number, body - 1
        return None

    def _resize(self, size: tuple[int, int]) -> None:
        self._of_size.close()
        gl, self.size = self._gl, size
        depth = _owned(self._of_size, gl.depth_renderbuffer(size))
        self._sample, self._sum, self._picture = (
            _owned(
                self._of_size, gl.framebuffer(_owned(self._of_size, gl.texture(size, 4, dtype=kind)), depth)
            )
            for kind in ("f4", "f4", "f1")
        )

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        """Leaves OpenGL as the window's own drawing expects it."""
        gl = self._gl
        gl.enable_only(gl.NOTHING)
        gl.enable_direct(_GL_CLIP_DISTANCE0)
        gl.depth_func = "<="
        try:
            yield
        finally:
            gl.disable_direct(_GL_CLIP_DISTANCE0)
            gl.enable_only(gl.NOTHING)
            gl.polygon_offset = (0, 0)
            gl.screen.use()

    def _clear(self, target: Any) -> None:
        target.viewport, target.depth_mask = (0, 0, *target.size), True
        target.use()
        target.clear()

    def _look_through(self, shot: Shot, target: Any, nudge: np.ndarray) -> np.ndarray:
        left, top, width, height = shot.cell
        target.viewport = (left, self.size[1] - top - height, width, height)
        target.use()
        return shot.camera.matrix(width / height, 2 * nudge / (width, height))

    def _cast_shadows(self, scenery: Scenery, lights: list[lighting.Light]) -> None:
        self._clear(self._shadows)
        self._gl.enable_only(self._gl.DEPTH_TEST)
        self._gl.polygon_offset = (1.5, 2)
        casters = [batch for batch in scenery.batches if batch.shadowed]
        for light in lights:
            x, y, width, height = light.tile
            self._shadows.viewport, self._shadows.scissor = light.tile, (x + 2, y + 2, width - 4, height - 4)
            self._triangles(self._program("number"), casters, scenery, camera=light.matrix)
        self._shadows.scissor = (0, 0, *lighting.ATLAS)

    def _shade(self, shot: Shot, lights: list[lighting.Light], nudge: np.ndarray) -> None:
        gl, scenery, target = self._gl, shot.scenery, self._sample
        camera = self._look_through(shot, target, nudge)
        body, plane = (self._program(name, draft=len(lights) == 1) for name in ("body", "plane"))
        to_unit = np.vstack([np.column_stack([np.eye(3), np.ones(3)]) / 2, (0, 0, 0, 1)])
        self._atlas.use(0)
        for program in (body, plane):
            _set(
                program,
                camera=camera,
                eye=shot.camera.eye,
                to_tile=[to_unit @ light.matrix for light in lights],
                tiles=np.array([light.tile for light in lights]) / (lighting.ATLAS * 2),
                lights=[(*light.direction, light.lift) for light in lights],
                picked=-2 if scenery.picked is None else scenery.picked,
            )
        has_wires = any(batch.wires is not None for batch in scenery.batches)
        gl.polygon_offset = (0.8, 4) if has_wires else (0, 0)  # which puts faces behind their wires
        self._triangles(body, [batch for batch in scenery.batches if batch.opacity == 1], scenery)

        target.depth_mask = False
        gl.enable_only(gl.DEPTH_TEST | gl.BLEND | gl.CULL_FACE)
        gl.blend_func, gl.cull_face = (gl.ONE, gl.ONE_MINUS_SRC_ALPHA), "back"
        for patch in scenery.patches:
            self._patch(plane, patch)
        for gl.cull_face in ("front", "back"):
            self._triangles(body, [batch for batch in scenery.batches if batch.opacity < 1], scenery)
        wire = self._program("wire")
        _set(wire, camera=camera, eye=shot.camera.eye)
        for batch in scenery.batches:
            if batch.wires is not None and len(batch.wires):
                _set(wire, capped=batch.capped)
                _set(wire, cut=scenery.cut if batch.sliced else UNCUT, opacity=0.7 * batch.opacity)
                self._array(wire, batch, batch.wires).render(gl.LINES)
        target.depth_mask = True

    def _triangles(self, program: Any, batches: list[Batch], scenery: Scenery, **uniforms: Any) -> None:
        for batch in batches:
            _set(
                program,
                cut=scenery.cut if batch.sliced else UNCUT,
                opacity=batch.opacity,
                shine_of_surface=batch.gloss,
                capped=batch.capped,
                shadowed=batch.shadowed,
                **uniforms,
            )
            self._array(program, batch, batch.triangles).render()

    def _patch(self, program: Any, patch: Patch) -> None:
        if (key := (id(patch),)) not in self._arrays:
            corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (patch.half_size + _FADE)
            points, normal = patch.middle + corners @ patch.sides, np.cross(*patch.sides)
            self._arrays[key] = Batch(
                points, normal, np.array([(0, 1, 2), (0, 2, 3)]), np.array(patch.color or 0)
            )
        style = {
            "opacity": patch.color is not None,
            "veil": _VEIL * patch.tiled,
            "fade": _FADE,
            "tile": _TILE,
        }
        _set(program, cut=UNCUT, middle=patch.middle, sides=patch.sides, half_size=patch.half_size, **style)
        self._array(program, self._arrays[key], self._arrays[key].triangles).render()

    def _cover(self, name: str, source: Any, **uniforms: Any) -> None:
        program = self._program(name)
        _set(program, **uniforms)
        source.color_attachments[0].use(0)
        self._gl.disable_direct(_GL_CLIP_DISTANCE0)
        with ExitStack() as stack:
            _owned(stack, self._gl.vertex_array(program, [])).render(vertices=3)

    def _array(self, program: Any, batch: Batch, elements: np.ndarray) -> Any:
        """A batch is sent to the card once, and stays until other scenery is loaded."""
        gl, arrays, stack = self._gl, self._arrays, self._of_shots
        if (vertices := (id(batch),)) not in arrays:
            back = batch.front if batch.back is None else batch.back
            columns = (batch.points, batch.normals, batch.front, back, np.reshape(batch.bodies, (-1, 1)))
            table = [
                np.broadcast_to(each, (len(batch.points), n))
                for each, n in zip(columns, _ATTRIBUTES.values(), strict=True)
            ]
            arrays[vertices] = _owned(stack, gl.buffer(np.hstack(table, dtype="f4").tobytes()))
        if (indices := (id(batch), id(elements))) not in arrays:
            arrays[indices] = _owned(stack, gl.buffer(elements.astype("u4").tobytes()))
        if (key := (*indices, program.glo)) not in arrays:
            layout = (arrays[vertices], "3f 3f 3f 3f 1f", *_ATTRIBUTES)
            arrays[key] = _owned(stack, gl.vertex_array(program, [layout], arrays[indices], skip_errors=True))
        return arrays[key]

    def _program(self, name: str, draft: bool = False) -> Any:
        if (name, draft) not in self._programs:
            keys, skies = (1, 0) if draft else (lighting.KEYS, lighting.SKIES)
            head = f"#version 330 core\n#define KEYS {keys}\n#define LIGHTS {keys + skies}\n"
            head += f"#define ZENITH {lighting.ZENITH}\n"
            vertex = "whole.vert" if name in ("add", "develop") else "place.vert"
            fragment = ["light.glsl"] * (name in ("body", "plane")) + [f"{name}.frag"]
            self._programs[name, draft] = self._gl.program(head + _source(vertex), head + _source(*fragment))
        return self._programs[name, draft]


def _source(*names: str) -> str:
    return "".join((_GLSL / name).read_text(encoding="utf-8") for name in names)


def _owned(stack: ExitStack, resource: Any) -> Any:
    stack.callback(resource.release)
    return resource


def _set(program: Any, **uniforms: Any) -> None:
    """Those that the program has. OpenGL reads a matrix by columns."""
    for name, value in uniforms.items():
        if (uniform := program.get(name, None)) is not None:
            numbers = np.asarray(value, "i4" if uniform.fmt.endswith("i") else "f4")
            uniform.write((numbers.swapaxes(-1, -2) if uniform.dimension == 16 else numbers).tobytes())
