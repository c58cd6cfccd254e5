"""Restyle heads far beyond life. Lengths are millimetres on the average head, which faces -Y."""

import numpy as np
from scipy import sparse
from scipy.interpolate import RBFInterpolator

from dilo_backend.geometry.clusters import Clusters
from dilo_backend.geometry.fields import closest, lengths, ramp
from dilo_backend.geometry.graph import adjacency, unique_edges
from dilo_backend.geometry.raster import rasterise
from dilo_backend.model.face_finder import PLACES, named

# The share of heads that stay as they are.
LIFELIKE = 0.15
# The cells that a decimated head has at its eyes and lips. The widest leaves about 500 vertices.
DECIMATIONS = (2.5, 4.0, 6.5, 11.0)
# The head lies within half of this of the origin.
REACH = 320
# Knots that the landmarks lack: the crown, the back and sides of the skull, and the neck.
SKULL = np.array([(0, 40, 148), (0, 158, 40), (80, 70, 70), (-80, 70, 70), (45, 70, -120), (-45, 70, -120)])
EYE_CENTRE, NOSE_CENTRE, MOUTH_CENTRE = np.array([31, -34, 30]), np.array([0, -50, 0]), np.array([0, -50, -40])


class Styles:
    """Made from the average head's `vertices` (V, 3), with its `skin` (V,) marked, and the `landmarks` (K,) on it."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, skin: np.ndarray, landmarks: np.ndarray) -> None:
        self.faces, self.landmarks = faces, landmarks
        self.knots = np.vstack([vertices[landmarks], SKULL])
        spline = RBFInterpolator(self.knots, np.eye(len(self.knots)), kernel="linear", degree=1)
        self.weights = spline(vertices).astype(np.float32)

        front = ramp(vertices[:, 1], -15, -30)
        self.nose, self.lips = (
            front * ramp(lengths((vertices - centre)[:, ::2] / reach), 1.4, 0.9)
            for centre, reach in ((NOSE_CENTRE, (22, 30)), (MOUTH_CENTRE, (30, 17)))
        )
        self.front, self.eyes = ramp(vertices[:, 1], 5, -25) * ramp(vertices[:, 2], -85, -70), ~skin * front
        self.smooth = skin & (vertices[:, 1] < -15) & (self.nose + self.lips < 0.1)
        # How far each vertex lies behind what is seen from the front, and how near it is to where the lips meet.
        depths = rasterise(2 * vertices + REACH, faces, 2 * REACH)[0]
        column, _, row = (2 * vertices + REACH).round().astype(int).clip(0, 2 * REACH - 1).T
        self.under = (vertices[:, 1] - (depths[column, row] - REACH) / 2 - 1).clip(0)
        self.smooth &= self.under < 1
        self.crease = (
            self.lips * ramp(np.abs(vertices[:, 2] - MOUTH_CENTRE[2] - 0.5), 3, 0.5) * (np.abs(vertices[:, 0]) < 25)
        )

        edges = unique_edges(faces)
        links = adjacency(edges, np.ones(len(edges)), len(vertices))
        self.blur = sparse.csr_array(links / links.sum(1)[:, None]).astype(np.float32)
        away = closest(vertices, PLACES[np.concatenate([named("eye"), named("lips")])])[0]
        self.blurred = (skin * ramp(away, 3, 10))[:, None].astype(np.float32)
        self.levels = [
            _decimation(Clusters(vertices, faces, cell, np.digitize(away, (12, 60)))) for cell in DECIMATIONS
        ]

    def restyled(self, head: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a head (V, 3) in a random style."""
        if rng.uniform() < LIFELIKE:
            return head
        amount = rng.uniform(0.3, 1.2)
        for _ in range(rng.choice([0, 2, 6, 12])):
            head = head + 0.7 * self.blurred * (self.blur @ head - head)
        head = head + self.weights @ (_proportioned(self.knots, amount, rng) - self.knots).astype(np.float32)
        return self._flattened(head, rng) if rng.uniform() < 0.65 else head

    def decimated(self, head: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a head's vertices and faces at a random level of detail, and which of its own faces those are."""
        if rng.uniform() < 0.45:
            return head, self.faces, np.arange(len(self.faces))
        means, faces, kept = self.levels[rng.integers(len(self.levels))]
        return means @ head, faces, kept

    def _flattened(self, head: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With the nose and the lips, or all of the face, pressed towards a smooth surface."""
        x, y, z = head.T / 50
        terms = np.stack([np.ones_like(x), z, x**2, z**2, z**3, x**4, z * x**2], 1)
        plain = 50 * terms @ np.linalg.lstsq(terms[self.smooth], y[self.smooth])[0]
        plain += self.under + rng.uniform(0, 4) * self.crease + rng.uniform(0, 5) * self.eyes
        nose, lips, whole = rng.uniform((0.3, 0.3, -0.5), (1.2, 1.5, 1.8)).clip(0, 1)
        pressed = whole * self.front * (1 - self.nose) + nose * self.nose
        pressed = np.maximum(pressed, lips * self.lips).clip(0, 1)
        head[:, 1] += pressed * (plain - head[:, 1]).clip(-25, 40)
        return head


def _decimation(clusters: Clusters) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    faces = clusters.labels[clusters.faces]
    kept = np.flatnonzero((faces != np.roll(faces, 1, 1)).all(1))
    return sparse.csr_array(clusters.means[:, clusters.twin]).astype(np.float32), faces[kept], kept


def _proportioned(knots: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    """Return the knots (K, 3) with other eyes, nose, mouth, jaw and skull."""

    def factor(low: float, high: float) -> float:
        return float(np.exp(amount * rng.uniform(np.log(low), np.log(high))))

    knots = knots.copy()
    x, y, z = knots.T
    side = np.sign(x.round(-1))
    eyes, brows, nose, lips = named("eye"), named("brow"), named("nose"), named("lips")
    mouth = np.concatenate([lips, named("lip")])
    nose = np.setdiff1d(nose, mouth)

    width = factor(0.75, 1.9)
    height, apart = min(width * factor(0.9, 3.0), 5), max(31 * factor(0.85, 1.35), 14 * width + 7)
    across, up = np.abs(x[eyes]) - EYE_CENTRE[0], z[eyes] - EYE_CENTRE[2]
    # The corners of a round eye lie as far out as ever, but its lids bulge.
    x[eyes] = side[eyes] * (apart + width * across * (1 + (np.abs(across) < 10) * (height / width - 1) / 8))
    z[eyes] = EYE_CENTRE[2] + height * up + width * across * amount * rng.normal(0, 0.12)
    y[eyes] = -34 + (y[eyes] + 34) * width * factor(0.3, 1.6) + amount * rng.normal(0, 3)
    y[eyes] += across * width * amount * rng.uniform(0, 0.5)
    grown = 5 * (height - 1)
    x[brows] *= apart / 31
    z[np.r_[brows, named("forehead")]] += grown + amount * rng.uniform(-3, 8)
    x[named("temple")] = side[named("temple")] * max(68 * factor(0.9, 1.25), apart + 14 * width + 10)
    z[named("cheek")] -= grown / 2

    x[nose] *= factor(0.35, 1.5)
    y[named("tip")] += 18 * (1 - factor(0.5, 2.2))
    middle = z[named("lips")].mean()
    z[mouth] = middle + (z[mouth] - middle) * factor(0.4, 1.4)
    x[lips] *= factor(0.45, 1.9)
    z[lips] += amount * rng.normal(0.5, 2.5) * np.square(knots[lips, 0] / np.abs(x[lips]).max())
    # Some mouths are modelled with a longer or shorter way to the nose.
    z[nose] += amount * rng.uniform(-4, 14)

    chin, jaw = np.setdiff1d(named("chin"), mouth), named("jaw")
    lower = np.r_[chin, jaw]
    z[lower] = middle + (z[lower] - middle) * factor(0.45, 1.35)
    y[lower] += amount * rng.uniform(-6, 16)
    x[jaw] *= factor(0.65, 1.45)
    x[named("cheek")] *= factor(0.9, 1.3)
    if rng.uniform() < 0.15:
        y[np.r_[mouth, nose, chin]] -= amount * rng.uniform(15, 55)
    below = EYE_CENTRE[2] - 5 * height
    z[:] = np.where(z < below, below + (z - below) * factor(0.6, 1.2), z)
    skull = knots[len(PLACES) :]
    skull[:4] = EYE_CENTRE * (0, 1, 1) + (skull[:4] - EYE_CENTRE * (0, 1, 1)) * factor(0.8, 1.4)
    skull[4:, 0] *= factor(0.3, 1.3)
    return knots * (factor(0.85, 1.2), factor(0.7, 1.2), 1) + amount * rng.normal(0, 0.4, knots.shape)
