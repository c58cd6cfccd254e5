"""For each vertex of one mesh, its place on another's surface, once a registration has brought them close."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import lengths, mixed
from dilo_backend.geometry.surface import closest_weights, corner_matrix, face_areas, sample_surface, vertex_areas

SAMPLES = 40_000
# The triangle of the nearest sample is not always the nearest, but one of the first few is.
CANDIDATES = 3
# In cells of the clusters: how smoothly each round draws one surface onto the other, and from how far.
SMOOTHNESS, REACH = (8.0, 3.0), 6.0
# A landmark holds its surroundings as firmly as this many cells of surface, and draws them along this far.
LANDMARK_CELLS, LANDMARK_REACH = 400.0, 10.0
# Moves are smoothed over this share of the source's edges, and grow by at most this factor.
FACET_BLUR, SPILL = 0.3, 4.0
SMOOTHING_STEPS = 8
BLOCK = 100_000


@dataclass(frozen=True)
class Reading:
    """`matrix` (W, V) reads a surface's values at W places, which lie `gaps` (W,) from where they were wanted."""

    matrix: sparse.csr_array
    gaps: np.ndarray


class Lookup:
    """Finds places on triangles by `keys` (V, K): a position, and then whatever tells touching surfaces apart."""

    def __init__(self, keys: np.ndarray, faces: np.ndarray) -> None:
        self.keys, self.faces = keys.astype(np.float32), faces
        triangles, weights = sample_surface(face_areas(keys[:, :3], faces) ** 0.7 + 1e-30, SAMPLES)
        self.triangles = np.concatenate([triangles, np.arange(len(faces))])
        weights = np.concatenate([weights, np.full(faces.shape, 1 / 3)])
        samples = corner_matrix(faces[self.triangles], weights, len(keys)) @ keys
        self.tree = KDTree(samples, balanced_tree=False, compact_nodes=False)

    def __call__(self, keys: np.ndarray, candidates: int = CANDIDATES) -> Reading:
        blocks = [self._block(each, candidates) for each in np.array_split(keys, len(keys) // BLOCK + 1)]
        corners, weights = (np.concatenate(each) for each in zip(*blocks, strict=True))
        matrix = corner_matrix(corners, weights, len(self.keys))
        return Reading(matrix, lengths(matrix @ self.keys - keys))

    def _block(self, keys: np.ndarray, candidates: int) -> tuple[np.ndarray, np.ndarray]:
        keys = keys.astype(np.float32)
        near = self.tree.query(keys, [*range(1, candidates + 1)], eps=0.2, workers=-1)[1]
        corners, repeated = self.faces[self.triangles[near.ravel()]], keys.repeat(candidates, 0)
        around = self.keys[corners]
        weights = closest_weights(repeated[:, :3], around[..., :3])
        misses = lengths(np.einsum("pk,pkc->pc", weights, around) - repeated).reshape(near.shape)
        best = candidates * np.arange(len(keys)) + misses.argmin(1)
        return corners[best], weights[best]


class Correspondence:
    """Reads a source's moves (T, V, 3) at the `chosen` (W,) of a target's welded vertices, and zeros at the others.

    `keys` (W, K) are the target's, and `pins` (L, 2) are vertices of the source and welded ones that match.
    `blur` (W,) adds to the distance over which moves are smoothed. `gaps` (W,) are how far each had to look.
    """

    def __init__(
        self,
        source: Lookup,
        clusters: Clusters,
        keys: np.ndarray,
        chosen: np.ndarray,
        pins: np.ndarray,
        blur: np.ndarray,
    ) -> None:
        active = np.unique(clusters.labels[chosen])
        coarse = (clusters.means @ keys)[active]
        misses = source.keys[pins[:, 0], :3] - keys[pins[:, 1], :3]
        found = source(_slid(source, clusters, coarse, active, clusters.labels[pins[:, 1]], misses))
        own = sparse.eye_array(clusters.count, dtype=np.float32, format="csr")[:, active]
        self.matrix = sparse.csr_array(own @ found.matrix, dtype=np.float32)
        self.to_vertices = sparse.csr_array(clusters.linear_interpolation * chosen[:, None], dtype=np.float32)
        self.gaps = self.to_vertices @ (own @ lengths(found.matrix @ source.keys[:, :3] - coarse[:, :3]))

        # Smoothing hides the source's facets, and the jumps of a match that is poor.
        areas = vertex_areas(source.keys[:, :3], source.faces)
        distances = own @ (FACET_BLUR * found.matrix @ np.sqrt(areas) + found.gaps) + clusters.means @ blur
        masses = clusters.areas / np.maximum(distances, 0.1 * clusters.cell) ** 2
        degrees = clusters.laplacian.diagonal()
        self.kept = (masses / (masses + degrees)).astype(np.float32)[:, None]
        links = (sparse.diags_array(degrees) - clusters.laplacian) / (masses + degrees)[:, None]
        self.links = sparse.csr_array(links, dtype=np.float32)

    def __call__(self, moves: np.ndarray) -> np.ndarray:
        count = len(moves)
        smooth = raw = self.matrix @ moves.transpose(1, 0, 2).reshape(-1, 3 * count)
        kept = self.kept * raw
        for _ in range(SMOOTHING_STEPS):
            smooth = kept + self.links @ smooth
        raw, smooth = raw.reshape(-1, count, 3), smooth.reshape(-1, count, 3)
        # Smoothing must not spill over onto what the source leaves still.
        smooth *= (SPILL * lengths(raw) / (lengths(smooth) + 1e-20)).clip(0, 1)[..., None]
        return mixed(self.to_vertices, smooth.transpose(1, 0, 2))


def _slid(
    source: Lookup, clusters: Clusters, keys: np.ndarray, active: np.ndarray, pinned: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """The active clusters' keys, moved smoothly towards the source, so that neighbours find neighbouring places."""
    hold = LANDMARK_CELLS * clusters.cell**2
    pin_masses, pin_sums = np.bincount(pinned, minlength=clusters.count) * hold, np.zeros((clusters.count, 3))
    np.add.at(pin_sums, pinned, hold * misses)
    slide = np.zeros_like(pin_sums)
    if len(pinned):
        slide = clusters.spread(pin_sums, pin_masses + clusters.areas, LANDMARK_REACH * clusters.cell)
    for smoothness in SMOOTHNESS:
        found = source(np.hstack([keys[:, :3] + slide[active], keys[:, 3:]]), candidates=1)
        masses = 1e-3 * clusters.areas
        sums = masses[:, None] * slide
        trust = clusters.areas[active] * (1 - np.square(found.gaps / (REACH * clusters.cell))).clip(0) ** 2
        masses[active] += trust
        sums[active] += trust[:, None] * (found.matrix @ source.keys[:, :3] - keys[:, :3])
        slide = clusters.spread(sums + pin_sums, masses + pin_masses, smoothness * clusters.cell)
    return np.hstack([keys[:, :3] + slide[active], keys[:, 3:]])
