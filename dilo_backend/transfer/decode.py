"""Step 4: decode each pose with the target's shape, and add what the model could not express."""

import numpy as np
import torch
from torch import Tensor

from dilo_backend.geometry.graph import laplacian
from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.transfer.encode import PoseEncoder
from dilo_backend.transfer.frames import Body, Frames

# Holds a loose piece of the template where it was decoded, and is too weak to bend anything else.
ANCHORING = 1e-5


class FrameDecoder:
    """The residual is passed on as turned and stretched links between nodes, not as offsets: a turn is the
    same for any proportions, where an offset that suits a long arm would tear a short one.

    Without a model both meshes are "decoded" as they stand, and all motion is residual.
    """

    def __init__(self, model: Model | None, source: Body, target: Body) -> None:
        self.source, self.target = source, target
        self.encoder = PoseEncoder(model, source) if model else None
        links, count = source.registration.template.links, len(source.nodes)
        self.first, self.second = torch.as_tensor(links.T, device=source.nodes.device)
        stiffness = laplacian(links, np.ones(len(links)), count).toarray() + ANCHORING * np.eye(count)
        incidence = np.eye(count)[links[:, 0]] - np.eye(count)[links[:, 1]]
        self.integrate = source.registration.tensor(np.linalg.solve(stiffness, incidence.T))
        sizes = target.patch_sizes() / source.patch_sizes()
        self.growth = (sizes[self.first] + sizes[self.second])[:, None] / 2

    def __call__(self, actual: Frames) -> Frames:
        source, target = self.decoded(actual)
        missed_turn = actual.rotations @ source.rotations.mT
        link_turn = (missed_turn[:, self.first] + missed_turn[:, self.second]) / 2
        unlike = self._links(target) - self.growth * self._links(source)
        links = rotate(link_turn, unlike) + self.growth * self._links(actual)
        positions = target.positions + self.integrate @ (links - self._links(target))
        return Frames(positions, missed_turn @ target.rotations)

    def decoded(self, actual: Frames) -> tuple[Frames, Frames]:
        """The source and the target in the nearest poses that the model knows."""
        if not self.encoder:
            return self.source.still, self.target.still
        codes = self.encoder(actual)
        return self.encoder.posed(self.source, codes), self.encoder.posed(self.target, codes)

    def _links(self, frames: Frames) -> Tensor:
        return frames.positions[:, self.first] - frames.positions[:, self.second]
