"""How the lower jaw moves."""

import numpy as np
from scipy.optimize import nnls

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.registration.face.anatomy import JAW, TONGUE, Kind
from dilo_backend.transfer.face.chart import Chart, keys_of

# The skin that tells: what follows the jaw by this much, but not within this of the lips, which move by themselves.
TELLING, LIPS = 0.3, 25.0
TRUSTED_GAP = 5.0
# Keeps actions that hardly show on this skin from explaining noise.
RESISTANCE = 10.0


class Jaw:
    """Read from the lower teeth, or without any from the model's actions that best explain the skin."""

    def __init__(self, source: Chart, target: Chart) -> None:
        anatomy = source.face.anatomy
        teeth = (anatomy.kinds == Kind.MOUTH) & (anatomy.traits[:, JAW] > anatomy.traits[:, TONGUE])
        usual = [head.face.style.plain(head.face.points[teeth]) for head in (source, target)]
        self.middles = [each.mean(0) for each in usual]
        self.read = np.flatnonzero(source.teeth & (source.traits[:, JAW] > 0.5))
        self.points, self.by_action = source.plain[self.read], None
        if not len(self.read):
            from_lips = closest(anatomy.vertices, anatomy.lips.edges[1])[0]
            watched = anatomy.visible & (anatomy.traits[:, JAW] > TELLING) & (from_lips > LIPS)
            skin = np.flatnonzero(source.having(Kind.SKIN))
            keys = keys_of(anatomy.vertices, anatomy.normals, anatomy.traits)[watched]
            gaps, nearest = closest(keys, source.keys[skin])
            # A mask has no throat, and its edge says little about one.
            self.read, self.trust = skin[nearest], 1 / (1 + np.square(gaps / TRUSTED_GAP))[:, None]
            actions = np.stack(list(anatomy.actions.values()))
            self.points, self.by_action = usual[0], actions[:, teeth]
            self.basis, self.mixing = np.linalg.qr((self.trust * actions[:, watched]).reshape(len(actions), -1).T)

    def __call__(self, moves: np.ndarray) -> tuple[Rigid, Rigid]:
        """The source's jaw and the target's, whose teeth move alike wherever they sit."""
        moves = moves[:, self.read]
        if self.by_action is not None:
            system = np.vstack([self.mixing, RESISTANCE * np.eye(len(self.mixing))])
            wanted = np.pad((self.trust * moves).reshape(len(moves), -1) @ self.basis, ((0, 0), (0, len(self.mixing))))
            moves = np.tensordot([nnls(system, each)[0] for each in wanted], self.by_action, 1)
        motion = Rigid.fitted(self.points, moves, np.ones(len(self.points)))
        return motion, motion.moved_to(*self.middles)
