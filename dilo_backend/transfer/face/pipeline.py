"""The transfer between two faces."""

from collections.abc import Callable

import numpy as np

from dilo_backend.geometry.rigid import Rigid
from dilo_backend.registration.face.face import Face
from dilo_backend.threads import side_by_side
from dilo_backend.transfer.face.chart import chart
from dilo_backend.transfer.face.expression import Expression
from dilo_backend.transfer.face.skull import PIVOT, Skull
from dilo_backend.transfer.result import Binding, Motion, Report

# Heads whose vertices lie within this of each other are one and the same.
SAME = 0.1


class FaceTransfer:
    """`mask` (V,) weighs the source's vertices, and leaves the head's own motion out, as does `held`."""

    def __init__(self, source: Face, target: Face, mask: np.ndarray | None = None, held: bool = False) -> None:
        source_chart, target_chart = side_by_side(lambda: chart(source), lambda: chart(target))
        self.source, self.target = Skull(source_chart), Skull(target_chart)
        # A head's own expressions fit it as they are.
        same = source_chart.vertices.shape == target_chart.vertices.shape and np.allclose(
            source_chart.vertices, target_chart.vertices, atol=SAME
        )
        self.express: Callable[[np.ndarray], np.ndarray] = (
            np.asarray if same else Expression(source_chart, target_chart)
        )
        self.mask = np.float32(1) if mask is None else source.welded(mask[None, :, None])
        self.binding = Binding.rigid(target.mesh.vertices)
        self.held = held or mask is not None
        self.report = Report(source.anatomy.model.name, source.misfit, target.misfit)

    def __call__(self, frames: np.ndarray) -> Motion:
        """A head travels as the source's shoulders do, or its skull. A body stays, and only turns its head."""
        skull, still = self.source.motion(frames), Rigid.still(len(frames))
        shoulders = self.source.base_motion(frames, skull)
        base = shoulders or skull
        nod = skull.undoing(base) if shoulders else still
        expression = self._expression(frames, base, nod)
        if self.held:
            base = nod = still
        elif not self.target.face.is_head:
            base, nod = still, nod if shoulders else Rigid.about(PIVOT, skull.turns, np.zeros(3))
        return Motion.displaced(self.binding, self.target.offsets(expression, nod, nod), self.target.in_world(base))

    def key_offsets(self, frames: np.ndarray) -> np.ndarray:
        """The target's offsets (T, W, 3) for shape keys, which have no rigid motion to set apart."""
        skull, still = self.source.motion(frames), Rigid.still(len(frames))
        nod = still if self.held else skull
        return self.target.offsets(self._expression(frames, still, skull), nod, nod)

    def split(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A body's frames with a neutral face, and the expression that was taken off, on the target."""
        skull, face = self.source.motion(frames), self.source.face
        own = self.source.expression(frames, skull, Rigid.still(len(frames)))
        own *= face.welded(self.source.carried[None, :, None]) ** 4  # The neck bends with the body.
        return frames - self.source.offsets(own, skull), self.express(own)

    def posed_offsets(self, frames: np.ndarray, expression: np.ndarray) -> np.ndarray:
        """Return the offsets (T, W, 3) that put an expression from `split` on the target's posed frames."""
        return self.target.offsets(expression, self.target.motion(frames))

    def _expression(self, frames: np.ndarray, base: Rigid, nod: Rigid) -> np.ndarray:
        return self.express(self.mask * self.source.expression(frames, base, nod))
