"""A skeleton and skin weights for a mesh, with no source."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import FitError, InputError
from dilo_backend.geometry.bones.skinning import SparseSkinning
from dilo_backend.model.dilo import Model
from dilo_backend.model.rigged.mannequin import reposed
from dilo_backend.registration.meshes import Doubt, doubt_about, likeliest_first, rig_of
from dilo_backend.registration.rig.cloth import dressed
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.armature import Armature, armature_of
from dilo_backend.transfer.route import AUTO, Routes, routes_for
from dilo_backend.transfer.skinning.bones import bone_binding


@dataclass(frozen=True, eq=False)
class Rigged:
    """A mesh's `vertices` (W, 3) with their armature, the model that found it, and the chance that it is right.

    `doubt` is empty, or says why a transfer would refuse the mesh.
    """

    vertices: np.ndarray
    armature: Armature
    model: str
    confidence: float
    doubt: str


@torch.no_grad()
def rig(
    mesh: Mesh,
    model: Model | str | Path | Routes = AUTO,
    t_pose: bool = False,
    draft: bool = False,
    cache: Cache | None = None,
) -> Rigged:
    """Return a mesh with an armature, in its own pose or in its skeleton's reference pose: a humanoid's T-pose.

    A doubtful rig is a FitError, unless a `draft` is asked for, whose joints the user will correct.
    """
    models, cache = [each for each in routes_for(model).models if each.rigging], cache or Cache()
    if not models:
        raise InputError("Rigging needs a model that was trained on rigged characters, such as 'body' or 'quadruped'")
    mesh.check_surface()
    rigs: dict[str, Rig] = {}
    for each in likeliest_first(models, [mesh], cache):
        if each.rigging and set(mesh.hints.joints) <= set(each.rigging.skeleton.names):
            rigs[each.name] = rig_of(each, [mesh], cache)
            if doubt_about(rigs[each.name]) is not Doubt.KIND:
                break
    if not rigs:
        raise InputError(f"No model's skeleton has all the bones {', '.join(mesh.hints.joints)}")
    name, found = max(rigs.items(), key=lambda each: each[1].confidence.kind)
    doubt = doubt_about(found)
    reason = f"{doubt.reason(mesh.name, name)}. {doubt.advice or 'Use a whole character'}" if doubt else ""
    if doubt and not draft:
        raise FitError(reason)
    # Without a transfer, nothing would swing a cape's bone.
    armature = armature_of(bone_binding(replace(dressed(found), cape=None)).binding, mesh.name)
    vertices, armature = _in_reference_pose(found, armature) if t_pose else (mesh.vertices, armature)
    return Rigged(vertices, armature, name, found.confidence.overall, reason)


def _in_reference_pose(rig: Rig, armature: Armature) -> tuple[np.ndarray, Armature]:
    mesh, up = rig.surface.mesh, rig.axes[:, 2].numpy()
    turns = rig.axes @ rig.rotations.mT
    joints, turns = (
        rig.to_world(reposed(rig.skeleton, rig.joints, turns))[armature.parts],
        turns.numpy()[armature.parts],
    )
    vertices = np.empty((1, *mesh.vertices.shape), np.float32)
    skinning = SparseSkinning(mesh.vertices, armature.joints, armature.bones, armature.weights)
    skinning.write(vertices, turns[None], joints[None])
    lift = ((mesh.vertices[mesh.used] @ up).min() - (vertices[0, mesh.used] @ up).min()) * up
    tails = joints + (turns @ (armature.tails - armature.joints)[..., None])[..., 0]
    return vertices[0] + lift, replace(armature, joints=joints + lift, tails=tails + lift, axes=turns @ armature.axes)
