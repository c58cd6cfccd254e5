"""Keep planted feet planted on legs of other proportions. Lengths are in leg lengths."""

import numpy as np
from scipy.special import softmax

from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.transfer.passes.legs import Legs
from dilo_backend.transfer.passes.neck_and_tail import appendages
from dilo_backend.transfer.passes.stage import UP, Actor, Poses, Seen, Skinning

# The depth of what bears the weight, and the heights between which a foot is let go.
CONTACT_DEPTH, LIFTED = 0.02, (0.025, 0.14)
# A foot is moved in full up to this far, and never twice as far: beyond, sliding is the lesser evil.
MAX_SHIFT = 0.25
# The same for the part that is due to rolling on a sole of another length, which a toon's shoes make vast.
MAX_ROLL = 0.04
# Later rounds make up for the skin of a foot that follows the shin, and lift a knee or a seat out of the floor.
ROUNDS = 3
# Hips rise by this much more than a knee has to, since its foot holds that back, and by more still for a shin.
KNEE_LAG = 1.6
# The share of a shin that no rise of the hips would lift out of the floor. It counts as part of the foot.
CUFF = 0.5


def shown_feet(source: Actor, target: Actor) -> np.ndarray:
    """Return the bones (F,) of the feet that both characters have skin on."""
    feet = np.flatnonzero(target.skeleton.column("foot"))
    return feet[np.all([each.outline.on(target.skeleton.subtrees[feet]).any(1) for each in (source, target)], 0)]


class Feet:
    """A foot near the floor goes where the source's is, at the offset between their stances, by IK.

    Its place depends on the source's foot alone. So it rests whenever that does, and no frame depends on another.
    The ground is as high as the lowest foot in a `survey` of the clip, which may play on a stage above the floor.
    """

    def __init__(self, source: Actor, target: Actor, survey: Seen) -> None:
        self.feet, skeleton = shown_feet(source, target), target.skeleton
        self.legs = Legs(target, self.feet, target.posed(survey.rotations, survey.joints[:, 0]))
        below = skeleton.subtrees[self.feet]
        raised = skeleton.subtrees[appendages(skeleton)].any(0)
        outline, joints, knees = target.outline, target.rig.joints.numpy(), skeleton.parents[self.feet]
        levers = lengths(outline.points - joints[self.feet, None]) / lengths(joints[self.feet] - joints[knees])[:, None]
        on_shins = outline.on(np.eye(len(skeleton), dtype=bool)[knees])
        on_shoes = outline.on(below) | (on_shins & (levers < CUFF))
        on_body = outline.on(~skeleton.in_arm & ~skeleton.in_foot & ~raised) & ~on_shoes.any(0)
        self.shoes, self.body = Skinning(target, outline[on_shoes.any(0)]), Skinning(target, outline[on_body])
        self.lags = KNEE_LAG / levers.min(0)[on_body].clip(CUFF, 1)
        self.soles = (
            Soles(source.standing, source.outline.on(below)),
            Soles(self.shoes(target.reference)[0], on_shoes[:, on_shoes.any(0)]),
        )
        # From the source's heels and toes to the target's, and from its ankles, when both stand in the reference pose.
        self.sole_offsets = self.soles[1].rest - self.soles[0].rest
        self.ankle_offsets = (target.joints - source.joints)[self.feet] - UP * self.sole_offsets.mean(1)
        self.ground = max(self.soles[0].heights(survey.outline).min(), 0)

    def planted(self, source: Seen) -> np.ndarray:
        """Return how firmly (T, F), from 0 to 1, each foot stands: it is low, and not on its side."""
        level = ramp(np.abs(source.rotations[:, self.feet, 2, 0]), 0.95, 0.6)
        return level * ramp(self.soles[0].heights(source.outline) - self.ground, *LIFTED[::-1])

    def standing(self, source: Seen) -> np.ndarray:
        """Return how firmly (T,) any foot stands."""
        return self.planted(source).max(1)

    def __call__(self, source: Seen, target: Poses) -> Poses:
        (theirs, own), bends = self.soles, self.legs.bends(target)
        ends, heights = theirs.ends(source.outline), theirs.heights(source.outline)
        contact = softmax((theirs.rest[..., 2] - ends[..., 2]) / CONTACT_DEPTH, 2)
        turns = target.rotations[:, self.feet]
        places = ends + _headed(turns[:, :, None], self.sole_offsets)

        def missed(poses: Poses) -> np.ndarray:
            """The moves (T, F, 3) that put the soles where the source's are."""
            misses = np.vecmat(contact, places - own.ends(shoes := self.shoes(poses)))
            misses[..., 2] = heights - own.heights(shoes)
            return misses

        misses, planted, floor = missed(target), self.planted(source), source.floor
        ankles = source.joints[:, self.feet] - target.joints[:, self.feet] + _headed(turns, self.ankle_offsets)
        forgone = _forgone(misses - ankles, heights)

        def moved(misses: np.ndarray, rise: np.ndarray) -> np.ndarray:
            """The moves (T, F, 3) of the feet under hips that rise (T, 1). A lifted one only clears the floor."""
            left = misses - UP * rise[..., None]
            moves = planted[..., None] * _limited(left - forgone, MAX_SHIFT)
            moves[..., 2] = np.maximum(moves[..., 2], floor - heights + left[..., 2])
            return moves

        # The hips keep their path, at the height that the lowest foot gives them, and the legs do the rest.
        rise = heights.min(1, keepdims=True) - (heights - misses[..., 2]).min(1, keepdims=True)
        rise = lowest = rise - self.legs.drop(bends, moved(misses, rise), planted)
        poses = self.legs.reach(target, bends, rise, moves := moved(misses, rise))
        for _ in range(ROUNDS - 1):
            misses = missed(poses) + moves + UP * rise[..., None]
            depths = self.lags * (floor - self.body(poses)[:, 2])
            rise = np.maximum(rise + depths.max(1, keepdims=True), lowest)
            poses = self.legs.reach(target, bends, rise, moves := moved(misses, rise))
        return poses


class Soles:
    """Reads F feet from posed points (T, 3, N). Each has the `marked` (F, N) ones, which are at `rest` (3, N)."""

    def __init__(self, rest: np.ndarray, marked: np.ndarray) -> None:
        self.others = np.where(marked, 0, np.inf).astype(np.float32, order="C")
        # The heel and the toe are what lies furthest down and back, and down and forward.
        reaches = np.array([[0, 0.5, -1], [0, -0.5, -1]], np.float32) @ rest
        self.shares = softmax(reaches / CONTACT_DEPTH - self.others[:, None], 2).reshape(-1, rest.shape[1])
        self.rest = self.ends(rest[None])[0]

    def ends(self, points: np.ndarray) -> np.ndarray:
        """Return the heels and the toes (T, F, 2, 3)."""
        return (self.shares @ points.mT).reshape(len(points), -1, 2, 3)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Return the height (T, F) of each foot's lowest point."""
        return (points[:, 2:] + self.others).min(2)


def _headed(turns: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Offsets (..., 3) turned about the vertical as feet (..., 3, 3) are. A foot's left stays level as it rolls."""
    (x, y, _), (across, along, up) = np.unstack(turns[..., 0], axis=-1), np.unstack(offsets, axis=-1)
    return np.stack([across * x - along * y, across * y + along * x, up + 0 * x], -1)


def _forgone(rolls: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """What is left out (T, F, 3) of the moves that are due to rolling. The lowest foot still touches down."""
    excess = rolls - _limited(rolls, MAX_ROLL)
    raised = heights + np.maximum(-excess[..., 2], 0)
    floats = raised - heights - raised.min(1, keepdims=True) + heights.min(1, keepdims=True)
    return excess * (1 - UP) - UP * np.maximum(floats, 0)[..., None]


def _limited(moves: np.ndarray, limit: float) -> np.ndarray:
    sizes = np.maximum(lengths(moves)[..., None] / limit, 1)
    return moves * (1 + np.tanh(sizes - 1)) / sizes
