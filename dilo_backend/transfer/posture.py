"""Characters that stand at rest differ in pose only where standing poses vary, as in the arms' height.

The rest, such as a slouch or turned-out toes, is each one's own, and a rig would keep it.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from dilo_backend.geometry.axes import principal_axes, stance
from dilo_backend.model.dilo import Model
from dilo_backend.model.generator import SkinnedGenerator
from dilo_backend.model.prior import crowded_poses, is_usual
from dilo_backend.transfer.registration import Registration

# Where a part's turn varies by this many radians among standing poses, half of a difference is posture.
POSTURE_SPREAD = 0.055
# A body is symmetric when this share of it, which allows for a pouch, lies within this of its mirror image.
MIRRORED_SHARE, MIRROR_GAP = 0.9, 0.01
MIRROR_PROBES = 1000


def keeping_postures(model: Model, source: Registration, target: Registration) -> tuple[Registration, Registration]:
    """Both registrations, with the posture of each that stands at rest taken out of its deformation code.

    Two at rest meet halfway. One alone is held against the usual stance, as the other's posture cannot be known.
    """
    resting = [body for body in (source, target) if _at_rest(model, body)]
    if not resting or not isinstance(model.generator, SkinnedGenerator):
        return source, target
    # The generator's first guess at each part's rotation matrix is linear in the code.
    to_turns, standing = model.generator.axes.weight, crowded_poses(model)
    spread = (standing @ to_turns.T).std(0, correction=0)
    to_posture = to_turns.T / (1 + (spread / POSTURE_SPREAD) ** 4) @ torch.linalg.pinv(to_turns).T
    common = (torch.cat([body.fit.deformation for body in resting]) if len(resting) == 2 else standing).mean(0)

    def straightened(body: Registration) -> Registration:
        fit = replace(body.fit, deformation=body.fit.deformation + (common - body.fit.deformation) @ to_posture)
        return replace(body, fit=fit, vertices=model.generator(fit.deformation, fit.shape)[0])

    return straightened(source) if source in resting else source, straightened(target) if target in resting else target


def _at_rest(model: Model, body: Registration) -> bool:
    """A small step is a usual pose too, but not a symmetric one."""
    points = body.surface.points
    # A mirror lies across a principal axis. Those are unsure when two spreads are equal, hence the stance's too.
    normals = [*principal_axes(torch.from_numpy(points)).T.numpy(), stance(body.fit.rotation[0])[:, 0].cpu().numpy()]
    probes = points[:MIRROR_PROBES]
    images = np.stack([probes - 2 * np.outer(probes @ normal, normal) for normal in normals])
    near = np.isfinite(KDTree(points).query(images, distance_upper_bound=MIRROR_GAP)[0])
    return bool(near.mean(1).max() > MIRRORED_SHARE) and is_usual(model, body.fit.deformation)
