"""From a source's tracked bones to the target's pose, by way of DiLO's deformation code."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from dilo_backend.geometry.rotations import nearest_rotation, rotation_angle, rotation_to_vector, vector_to_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import SkinnedGenerator, at_points
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.decoding.encoder import REFINE_STEPS, PoseEncoder
from dilo_backend.transfer.sources.bones import Tracked, Tracker

# The template's first vertices, which give each large bone enough to tell its rotation by.
DECODED_POINTS, MIN_POINTS = 640, 5
# What the decoded rotation counts for, beside a well seen bone's moments, whose size is one. It settles the twist of a
# limb as thin as a stick, and all of a bone that cannot be seen.
PRIOR = 2e-4
# Radians. Two hands whose fingers are bent alike to within the first were modelled in one pose, and by the second not.
SAME_FINGERS = (0.5, 0.9)


class BoneReader:
    """Gives the bones' rotations (T, N, 3, 3) from the reference pose for deformation codes, with one shape code."""

    def __init__(self, model: Model, shape: Tensor) -> None:
        assert model.rigging
        weights = model.rigging.weights[points := slice(DECODED_POINTS)]
        large = (weights.argmax(1).bincount(minlength=weights.shape[1]) >= MIN_POINTS).cpu().numpy()
        self.bones = np.flatnonzero(large & ~model.rigging.skeleton.is_detail)
        reference, shares = (
            model.generator(model.rigging.reference, shape, points)[0],
            weights[:, self.bones].T ** 2,
        )
        shares = shares / shares.sum(1, keepdim=True)
        arms = (shares[..., None] * (reference - (shares @ reference)[:, None])).mT.flatten(0, 1)
        self._even = 1e-3 * arms.unflatten(0, (-1, 3)).matmul(reference).norm(dim=(1, 2))[:, None, None]
        self._moments = _read_by(arms, model, shape, points)

    def __call__(self, codes: Tensor) -> Tensor:
        moments = self._moments(codes).unflatten(1, (-1, 3)).mT
        return nearest_rotation(moments + self._even * torch.eye(3).to(moments))


def _read_by(matrix: Tensor, model: Model, shape: Tensor, points: slice) -> Callable[[Tensor], Tensor]:
    """The function from codes (T, Z) to a matrix (N, P) times the generator's points, as (T, N, 3)."""
    generator = model.generator
    if not isinstance(generator, SkinnedGenerator):
        return lambda codes: matrix @ generator(codes, shape, points)
    # Skinning is linear in the parts' matrices, so the points themselves need not be made.
    rest, weights = at_points(generator.skinning.rest, shape, points)[0], generator.skinning.logits[points].softmax(1)
    on_parts = matrix @ (weights[..., None] * pad(rest, (0, 1), value=1)[:, None]).flatten(1)

    def read(codes: Tensor) -> Tensor:
        motions = generator.motions(codes, shape, generator.features(codes, shape))
        return (motions.transpose(1, 2).flatten(2) @ on_parts.T).mT

    return read


@once
def _encoder(model: Model) -> PoseEncoder:
    return PoseEncoder(model, BoneReader(model, model.shape_mean[None]))


@once
def _reader(rig: Rig, model: Model) -> BoneReader:
    """Decodes with the shape code that the encoder gives the model's mannequin at a rig's proportions."""
    assert model.rigging
    points = model.rigging.mannequin.rebuilt(rig.skeleton, rig.build).vertices[None]
    return BoneReader(model, model.encode(model.tensor(points))[1])


class BoneDecoder:
    """Each bone takes the rotation nearest to both what the source's skin shows and what the model decodes.

    So the source decides wherever it can be seen, and the model fills in the rest: a missing or hidden limb, or the
    twist of a thin one. A bare skeleton states its rotations, and leaves nothing to fill in. Poses are rotations
    (T, K, 3, 3) from the reference pose, in the source's space.
    """

    def __init__(self, model: Model, tracker: Tracker, target: Rig) -> None:
        assert model.rigging
        self.model, self.source, self.trust = model, tracker.rig, tracker.trust
        self.mannequin, self.encoder, self.read = model.rigging.mannequin, _encoder(model), _reader(target, model)
        self.correction = self.encoder.correction_for(model.tensor(self.trust[self.read.bones]))
        self.fingers = Fingers(self.source, self.trust, target)

    def __call__(self, tracked: Tracked) -> Tensor:
        skeleton, bind = self.source.skeleton, self.source.rotations
        if self.source.surface.mesh.hints.is_bare:
            poses = tracked.turns @ bind
        else:
            poses = nearest_rotation(tracked.moments @ bind + PRIOR * self.decoded(tracked))
        return self.fingers(poses) if skeleton.close_ups else poses

    def decoded(self, tracked: Tracked, steps: int = REFINE_STEPS) -> Tensor:
        """Return the nearest poses that the model knows. A bone too small for it is posed as its parent."""
        skeleton, bones, model = self.source.skeleton, self.read.bones, self.model
        seen = tracked.turns @ self.source.rotations
        for bone in np.flatnonzero(self.trust < 0.5):
            seen[:, bone] = seen[:, max(skeleton.parents[bone], 0)]
        trunk = nearest_rotation(seen[:, skeleton.trunk_bones].sum(1))[:, None]
        upright = trunk.mT @ seen
        points = self.mannequin.posed(skeleton, upright, slice(model.size.encoder_points))
        codes = self.encoder(model.tensor(points), model.tensor(upright[:, bones]), steps, self.correction)
        poses = trunk.repeat(1, len(skeleton), 1, 1)
        poses[:, bones] = trunk @ self.read(codes).cpu()
        for bone in np.setdiff1d(np.arange(1, len(skeleton)), bones):
            poses[:, bone] = poses[:, skeleton.parents[bone]] if self.trust[bone] < 0.5 else seen[:, bone]
        return poses


class Fingers:
    """Bends the target's fingers by as much as the source's, since their found pose is only roughly right.

    Only a clear difference between the two hands, such as a fist and a flat hand, is made up for. A finger that the
    source lacks bends as its neighbours do, so a mitten closes a whole hand.
    """

    def __init__(self, source: Rig, trust: Tensor, target: Rig) -> None:
        skeleton = source.skeleton
        self.bones = np.flatnonzero(skeleton.is_detail)
        self.parents = skeleton.parents[self.bones]
        self.bound, own = (each.rotations[self.parents].mT @ each.rotations[self.bones] for each in (source, target))
        unlike = self.bound @ own.mT
        share = ((rotation_angle(unlike) - SAME_FINGERS[0]) / (SAME_FINGERS[1] - SAME_FINGERS[0])).clamp(0, 1)
        seen = trust[self.bones] * trust[self.parents]
        self.start = vector_to_rotation((share * seen)[:, None] * rotation_to_vector(unlike)) @ own
        keys = np.stack(
            [skeleton.subtrees.sum(0), skeleton.is_right, np.unique(skeleton.column("chain"), return_inverse=True)[1]]
        )
        alike = torch.from_numpy((keys[:, self.bones, None] == keys[:, None, self.bones]).all(0))
        self.sharing = seen * (torch.eye(len(seen)) + 0.05 * (1 - seen)[:, None] * alike)

    def __call__(self, poses: Tensor) -> Tensor:
        bends = poses[:, self.parents].mT @ poses[:, self.bones] @ self.bound.mT
        shared = (self.sharing @ bends.flatten(2)).unflatten(2, (3, 3))
        local = nearest_rotation(shared + 1e-3 * torch.eye(3)) @ self.start
        poses = poses.clone()
        for number, (bone, parent) in enumerate(zip(self.bones, self.parents, strict=True)):
            poses[:, bone] = poses[:, parent] @ local[:, number]
        return poses
