"""For COMA: 12 of Anny's heads in 17 expressions, of which the training subjects lack eight in all."""

import numpy as np

from dilo_backend.datasets.heads.head import Heads
from dilo_backend.geometry.surface import face_areas

VERTICES = 5023
TRAINING_SUBJECTS, MISSING = 10, 8
# Each expression's actions. A name without a side stands for both.
EXPRESSIONS: dict[str, dict[str, float]] = {
    "bareteeth": {"mouthUpperUp": 1, "mouthLowerDown": 1, "mouthStretch": 0.4},
    "cheeks_in": {"mouthPucker": 0.8, "jawOpen": 0.15},
    "cheeks_out": {"cheekPuff": 1},
    "eyebrow": {"browInnerUp": 1, "browOuterUp": 1, "eyeWide": 0.6},
    "high_smile": {"mouthSmile": 1, "cheekSquint": 0.7},
    "lips_back": {"mouthStretch": 1, "mouthDimple": 0.7},
    "lips_up": {"mouthShrugUpper": 1, "noseSneer": 0.8},
    "mouth_down": {"mouthFrown": 1, "browDown": 0.5},
    "mouth_extreme": {"jawOpen": 1, "mouthStretch": 0.5},
    "mouth_middle": {"mouthFunnel": 1},
    "mouth_open": {"jawOpen": 0.5},
    "mouth_side_left": {"mouthLeft": 1, "jawLeft": 0.5},
    "mouth_side_right": {"mouthRight": 1, "jawRight": 0.5},
    "mouth_up_left": {"mouthSmileLeft": 1, "mouthUpperUpLeft": 0.6},
    "mouth_up_right": {"mouthSmileRight": 1, "mouthUpperUpRight": 0.6},
    "wink_left": {"eyeBlinkLeft": 1, "cheekSquintLeft": 0.8},
    "wink_right": {"eyeBlinkRight": 1, "cheekSquintRight": 0.8},
}
# No two people pull a face alike.
STRENGTHS = (0.75, 1.0)


class Faces:
    identities = 12

    def __init__(self, rng: np.random.Generator) -> None:
        self.heads = Heads()
        # The largest triangles get a vertex in their middle, which makes up COMA's number.
        count, faces = len(self.heads.average), self.heads.faces
        self.split, whole = np.split(faces[np.argsort(-face_areas(self.heads.average, faces))], [VERTICES - count])
        middles = np.arange(count, VERTICES)[:, None].repeat(3, 1)
        thirds = np.stack([self.split, np.roll(self.split, -1, 1), middles], -1)
        self.faces = np.concatenate([whole, thirds.reshape(-1, 3)])
        self.names = list(EXPRESSIONS)
        self.amounts = np.array(
            [[_amount(actions, name) for name in self.heads.names] for actions in EXPRESSIONS.values()]
        )
        gaps = rng.choice(TRAINING_SUBJECTS * len(self.names), MISSING, replace=False)
        self.missing = frozenset(divmod(int(gap), len(self.names)) for gap in gaps)

    def posed(self, rng: np.random.Generator, poses: np.ndarray) -> np.ndarray:
        """A new head in the given expressions (T, V, 3), in metres."""
        head = self.heads.random(rng)
        amounts = self.amounts * rng.uniform(*STRENGTHS, self.amounts.shape)
        vertices = head.vertices + np.tensordot(amounts[poses], head.actions, 1)
        return np.concatenate([vertices, vertices[:, self.split].mean(2)], 1)


def _amount(actions: dict[str, float], name: str) -> float:
    return actions.get(name, actions.get(name.removesuffix("Left").removesuffix("Right"), 0))
