"""Bind a mesh by the rig that it has, so that its joints and weights are the artist's."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from blender_addon.shared.stick_figure import BLOCK
from dilo_backend.cache import Cache
from dilo_backend.geometry.rotations import rotation_between
from dilo_backend.model.rigged.canonical import aimed, completed_joints, split_weights, tails
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.registration.own.bones import OwnBones
from dilo_backend.registration.own.evidence import by_binding, by_names, by_shape
from dilo_backend.registration.own.fingers import with_fingers
from dilo_backend.registration.own.match import BoneMatch, bone_match
from dilo_backend.registration.own.stance import Stance
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.rig.bind import bind
from dilo_backend.registration.rig.confidence import Confidence
from dilo_backend.registration.rig.orientation import UNLIKE, resemblance
from dilo_backend.registration.rig.posture import UPRIGHT, floor_axes
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.threads import using_threads

# The network's binding is evidence if the mesh is of its kind with at least this chance.
LIKELY = 0.5
# If more than this share of the skin hangs from none of the matched bones, the mesh is more than one character.
MAX_STRAY_SKIN = 0.35
# Radians. Legs that are spread wider than this in a bare skeleton's rest pose take their feet along.
SPREAD_LEGS = 0.2


@torch.no_grad()
@using_threads(1)
def rig_from_skin(rigging: Rigging, surface: Surface, cache: Cache) -> Rig | None:
    """Return the rig that the skin among a mesh's hints gives, or None if its bones are not the skeleton's."""
    skeleton, bones, guess = rigging.skeleton, OwnBones(surface), None
    if not bones.moves.any():
        return None
    stood = by_names(skeleton, bones)
    if not bones.is_bare and not (stood and stood.is_symmetric):
        guess = cache(bind, rigging, surface, None)
        guess = guess if guess.confidence.kind > LIKELY else None
    if not stood:
        # By their shape alone, a bird's bones pass for a person's or a dog's.
        if not bones.is_bare and cache(resemblance, rigging, surface) < UNLIKE:
            return None
        # The hierarchy's shape tells only a rest pose, but tells that without the network's doubts about the front.
        stood = by_binding(skeleton, bones, guess) if guess else None
        stood = stood if stood and stood.is_at_rest else by_shape(skeleton, bones) or stood
    if not stood or not (stood.is_upright or guess):
        return None
    if guess and (stood.is_at_rest or guess.rotations[0, :, 0].numpy() @ stood.trunk[:, 0] < 0):
        guess = None
    return _rig(skeleton, surface, bones, stood, guess)


def _rig(skeleton: Skeleton, surface: Surface, bones: OwnBones, stood: Stance, guess: Rig | None) -> Rig | None:
    """`guess` is the network's rig of a mesh that is posed, and tells how the bones are twisted."""
    found = with_fingers(skeleton, bones, stood.found, bones.named(skeleton))
    known, (axes, frame) = found >= 0, _axes(bones, torch.from_numpy(stood.trunk))
    upright = torch.from_numpy(completed_joints(skeleton, bones.joints[found] @ frame.numpy(), known))
    joints = upright @ frame.T
    if guess:
        axes, rotations = guess.axes, aimed(skeleton, joints, guess.rotations, net_share=0)
    else:
        rotations = frame @ (_bare_rotations if bones.is_bare else aimed)(skeleton, upright)
    match = bone_match(skeleton, bones, found, joints.numpy(), tails(skeleton, joints, rotations).numpy())
    joined = bones.below[found[known]].any(0) | bones.below[:, found[0]]
    if not bones.is_bare and bones.areas[~joined].sum() > MAX_STRAY_SKIN:
        return None
    # The owner -1 picks the last column, which is the scenery's.
    columns = sparse.eye_array(len(skeleton) + 1, format="csr", dtype=np.float32)
    if bones.is_bare:
        owned = surface.clusters.means @ columns[_stick_owners(skeleton, bones, match)[surface.clusters.first]]
    else:
        owned = bones.weights @ columns[match.owners]
    weights = owned.toarray().astype(np.float32)
    split_weights(skeleton, weights, surface.clusters.centres, joints.numpy(), known)
    areas = np.full(len(surface.samples.points), 1 / len(surface.samples.points))
    sure = Confidence() if stood.is_upright or not guess else guess.confidence
    skin = weights, surface.samples, areas
    return Rig(skeleton, surface, axes, joints, rotations, *skin, not guess, misfit=0, confidence=sure, match=match)


def _axes(bones: OwnBones, trunk: Tensor) -> tuple[Tensor, Tensor]:
    """Return the left, back and up (3, 3) of the floor, and those of the character, which may be tilted."""
    axes = floor_axes(trunk, bones.hints)
    left = normalize(trunk[:, 0] - (trunk[:, 0] @ axes[:, 2]) * axes[:, 2], dim=0)
    # Joints show the facing exactly, also where it is only near an axis.
    if left @ axes[:, 0] < np.cos(0.05) and not bones.hints.facing:
        axes = rotation_between(axes[:, 0], left) @ axes
    return axes, axes if trunk[:, 2] @ axes[:, 2] > np.cos(UPRIGHT) else trunk


def _bare_rotations(skeleton: Skeleton, joints: Tensor) -> Tensor:
    """`aimed`, for a rest pose that need not stand on its soles: many of motion capture have the legs spread."""
    rotations = aimed(skeleton, joints)
    for leg in skeleton.limbs("leg"):
        foot = skeleton.subtrees[leg] & skeleton.in_foot
        if foot.any():
            usual, own = (each[foot.argmax()] - each[leg] for each in (torch.from_numpy(skeleton.joints), joints))
            usual, own = (normalize(each * torch.tensor([1, 0, 1]), dim=0) for each in (usual, own))
            if usual @ own < np.cos(SPREAD_LEGS):
                rotations[foot] = rotation_between(usual, own)
    return rotations


def _stick_owners(skeleton: Skeleton, bones: OwnBones, match: BoneMatch) -> np.ndarray:
    """Return the skeleton's bone (V,) for each vertex of a stick figure; -1 for the sticks of controls and props."""
    assert bones.hints.skin
    ends_body = np.append((skeleton.ends < 0) | skeleton.in_foot, False)[match.owners]
    is_body = (bones.below[:, match.found[match.found >= 0]].any(1) | ends_body) & (match.owners >= 0)
    followed = bones.hints.skin.weights.indices
    reached = np.arange(len(followed)) // BLOCK
    counts = is_body[followed] & is_body[reached] & ((followed == reached) | (match.carriers[reached] == followed))
    return np.where(counts, match.owners[followed], -1)
