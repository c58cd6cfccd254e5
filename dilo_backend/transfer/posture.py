"""Characters that stand at rest differ in pose only by where their limbs point.

The rest, such as a lean, a slouch or turned-out toes, is each one's own, and a rig would keep it.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from dilo_backend.geometry.axes import principal_axes, stance
from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.graph import laplacian, solver
from dilo_backend.geometry.rotations import nearest_rotation
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import SkinnedGenerator
from dilo_backend.model.prior import crowded_poses, is_usual, usual_poses
from dilo_backend.registration.registration import Registration
from dilo_backend.transfer.frames import Body

# What turns by between these angles, from a T-pose to hanging arms, is more and more an arm.
ARM_TURN = (0.2, 0.5)
# As shares of the legs' length, where the pelvis gives way to the thigh.
HIP = (1.0, 0.8)
# A body is symmetric when this share of it, which allows for a pouch, lies within this of its mirror image.
MIRRORED_SHARE, MIRROR_GAP = 0.9, 0.01
MIRROR_PROBES = 1000


def keeping_postures(model: Model | None, source: Registration, target: Registration) -> tuple[Body, Body]:
    """Both bodies, with the posture of each that stands at rest taken out of its template.

    Two at rest meet halfway. One alone is held against the usual stance, as the other's posture cannot be known.
    """
    resting = [body for body in (source, target) if model and _at_rest(model, body)]
    if not (model and resting and isinstance(model.generator, SkinnedGenerator)):
        return Body(source), Body(target)
    pose = crowded_poses(model).mean(0, keepdim=True)
    if len(resting) == 2:
        pose = (source.fit.deformation + target.fit.deformation) / 2
    lean = nearest_rotation(torch.stack([_lean(body) for body in resting]).sum(0))
    giver, taker = (
        _straightened(model, body, pose, lean) if body in resting else Body(body) for body in (source, target)
    )
    return giver, taker


def _lean(body: Registration) -> Tensor:
    return stance(body.fit.rotation[0]).T @ body.fit.rotation[0]


def _straightened(model: Model, body: Registration, pose: Tensor, lean: Tensor) -> Body:
    """The body with the trunk and head of a pose at a lean, and its legs twisted to suit. Limbs point as they did."""
    template = body.template
    wanted, raised, _, hanging = model.generator(torch.cat([pose, usual_poses(model)]), body.fit.shape)

    def turns(before: Tensor, after: Tensor) -> np.ndarray:
        return Rotation.from_matrix(Body(body, before).moved_to(after[None]).rotations[0].cpu().numpy()).as_rotvec()

    vectors = turns(body.vertices, wanted @ lean.T @ _lean(body))
    standing = body.standing[: template.node_count, 2].cpu().numpy()
    heights = (standing - standing.min()) / float(body.leg_length)
    arm = ramp(lengths(turns(raised, hanging)), *ARM_TURN)
    leg = ramp(heights, *HIP)
    vectors *= (1 - arm)[:, None] * (1 - np.outer(leg, (1, 1, 0)))

    patches = template.sparse_patches
    blended = (patches.T @ vectors + 1e-20 * vectors.sum(0)) / (patches.sum(0) + 1e-20 * len(vectors))[:, None]
    edges, vertices = template.edges, body.vertices.cpu().numpy()
    links = vertices[edges[:, 0]] - vertices[edges[:, 1]]
    changes = Rotation.from_rotvec(blended[edges].mean(1)).apply(links) - links
    pulls = np.zeros(vertices.shape)
    np.add.at(pulls, edges, changes[:, None] * np.array([1, -1])[:, None])
    # The core is held, lightly.
    system = laplacian(edges, np.ones(len(edges)), len(vertices)) + sparse.diags_array(1e-3 * template.core + 1e-9)
    return Body(body, body.vertices + model.tensor(solver(system)(pulls)))


def _at_rest(model: Model, body: Registration) -> bool:
    """A small step is a usual pose too, but not a symmetric one."""
    points = body.surface.points
    # A mirror lies across a principal axis. Those are unsure when two spreads are equal, hence the stance's too.
    normals = [*principal_axes(torch.from_numpy(points)).T.numpy(), stance(body.fit.rotation[0])[:, 0].cpu().numpy()]
    probes = points[:MIRROR_PROBES]
    images = np.stack([probes - 2 * np.outer(probes @ normal, normal) for normal in normals])
    near = np.isfinite(KDTree(points, balanced_tree=False).query(images, distance_upper_bound=MIRROR_GAP)[0])
    return bool(near.mean(1).max() > MIRRORED_SHARE) and is_usual(model, body.fit.deformation)
