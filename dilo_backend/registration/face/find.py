"""Look for a face on a mask, a head, a bust or a whole body, of any size and orientation."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from dilo_backend.geometry.rotations import vector_to_rotation
from dilo_backend.registration.face.anatomy import Anatomy
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.starts import favour, varied_best, ways_to_stand


@dataclass(frozen=True)
class Search:
    """The heights that a mesh may have, the random ways to stand beside the usual ones, and the starts kept."""

    heights: np.ndarray
    tumbles: int
    kept: tuple[int, int, int]


# From a mask's height to a giant's, each a quarter above the last.
QUICK = Search(np.geomspace(150, 2200, 13), tumbles=0, kept=(160, 24, 3))
THOROUGH = Search(np.geomspace(150, 460, 6), tumbles=600, kept=(800, 100, 10))
# How far below the top of a mask or of tall hair the tip of the nose may lie, and how far off the middle.
NOSE_DEPTH, NOSE_SWAY = (55.0, 220.0), 45.0
SURVEYED_SAMPLES = 12_000
# How many points of the face are used, and for how many steps, in each round.
ROUNDS = ((48, 0), (80, 3), (300, 6))
# A bald skull fits a face's outline well, but has none of its relief.
RELIEF_FAVOUR = 1.0
# Gaps beyond this count ever less; opposite normals count as twice the second length.
REACH, NORMAL_LENGTH = 8.0, 10.0
SLIDING = 0.3
# Starts that end this close to a better one would only repeat its fit.
SAME_PLACE = 3.0


def find_faces(anatomy: Anatomy, surface: Surface, search: Search) -> Fits:
    """The likeliest placings of the average head."""
    points, normals, tree = torch.from_numpy(surface.points), torch.from_numpy(surface.normals), KDTree(surface.points)
    face = np.flatnonzero(anatomy.importance > 0.8)
    probes, probe_normals = (torch.from_numpy(each[face]).float() for each in (anatomy.vertices, anatomy.normals))
    fits = _nose_to_nose(probes[probes[:, 1].argmin()], points[:SURVEYED_SAMPLES], search)

    def misses(fits: Fits, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """From each probe to the nearest sample, in the face's space: the offset, the normal there, and the gap."""
        # A rough neighbour serves as well, and is far quicker to find from afar.
        nearest = torch.from_numpy(tree.query(fits.placed(probes[:size]).numpy(), eps=0.5, workers=-1)[1])
        offsets, facing = fits.unplaced(points[nearest]) - probes[:size], normals[nearest] @ fits.rotation
        twist = NORMAL_LENGTH * (facing - probe_normals[:size]).norm(dim=2)
        return offsets, facing, (offsets * facing).sum(2).hypot(SLIDING * offsets.norm(dim=2)).hypot(twist)

    for (size, steps), kept in zip(ROUNDS, search.kept, strict=True):
        for _ in range(steps):
            fits = _stepped(fits, probes[:size], *misses(fits, size))
        _, facing, gaps = misses(fits, size)
        costs = (gaps / REACH).square().log1p().mean(1) / favour(fits.rotation) ** 0.25
        costs /= (RELIEF_FAVOUR * relief(probes[:size], probe_normals[:size], facing)).exp()
        fits = fits[varied_best(costs, fits.rotation, kept) if steps else costs.argsort()[:kept]]
    placed = fits.placed(probes[: ROUNDS[0][0]]).flatten(1)
    apart = torch.cdist(placed, placed) / (fits.scale * ROUNDS[0][0] ** 0.5)
    return fits[~(apart < SAME_PLACE).tril(-1).any(1)]


def relief(places: Tensor, normals: Tensor, found: Tensor) -> Tensor:
    """How `found` normals (..., P, 3) correlate with a face's own (P, 3), beyond what any rounded surface shares."""
    trend = torch.linalg.qr(torch.cat([places, torch.ones(len(places), 1)], 1)).Q
    own, other = ((each - trend @ (trend.T @ each)).flatten(-2) for each in (normals, found))
    return other @ own / (own.norm() * other.norm(dim=-1).clamp_min(own.norm() / 2))


def _nose_to_nose(nose: Tensor, points: Tensor, search: Search) -> Fits:
    """For each way to stand and each height, the face with its nose on the foremost point near the top."""
    tumbles = Rotation.random(search.tumbles, np.random.default_rng(0)).as_matrix()
    rotations = torch.cat([ways_to_stand(points), torch.from_numpy(tumbles).to(points)])
    starts = []
    for rotation in rotations:
        x, y, z = (points @ rotation).T
        scales = (z.max() - z.min()).clamp_min(1e-3) / torch.from_numpy(search.heights).float()[:, None]
        depth = (z.max() - z) / scales
        crown = (depth < NOSE_DEPTH[0]).float()
        middle = (crown @ x / crown.sum(1))[:, None]
        astray = (depth < NOSE_DEPTH[0]) | (depth > NOSE_DEPTH[1]) | ((x - middle).abs() > NOSE_SWAY * scales)
        tips = points[(y + 10 * astray).min(1).indices]
        nothing = torch.zeros(len(scales), 0)
        starts.append(
            Fits(nothing, nothing, rotation.expand(len(scales), 3, 3), scales[:, 0], tips - scales * (rotation @ nose))
        )
    return Fits.joined(starts)


def _stepped(fits: Fits, probes: Tensor, offsets: Tensor, normals: Tensor, gaps: Tensor) -> Fits:
    """One Gauss-Newton step on each fit's turn, size and place."""
    centre, identity = probes.mean(0), torch.eye(3)
    arms = probes - centre
    by_turn = torch.linalg.cross(identity[:, None], arms[None])
    jacobian = torch.cat([by_turn, arms[None], identity[:, None].expand_as(by_turn)]).permute(1, 2, 0)
    metric = (normals[..., None] * normals[..., None, :] + SLIDING**2 * identity) / (1 + (gaps / REACH).square())[
        ..., None, None
    ]
    weighted = (metric @ jacobian).flatten(1, 2).mT
    step = torch.linalg.solve(weighted @ jacobian.flatten(0, 1), weighted @ offsets.flatten(1)[..., None])[..., 0]
    rotation, scale = fits.rotation @ vector_to_rotation(step[:, :3]), fits.scale * step[:, 3].clamp(-0.1, 0.1).exp()
    shift = fits.placed((centre + step[:, 4:])[:, None])[:, 0] - scale[:, None] * (rotation @ centre)
    return Fits(fits.deformation, fits.shape, rotation, scale, shift)
