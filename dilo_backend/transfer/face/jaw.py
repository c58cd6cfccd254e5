"""How a source's lower jaw moves."""

import numpy as np
from scipy.optimize import nnls

from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.rigid import Rigid
from dilo_backend.transfer.face.anatomy import JAW, TONGUE, Kind
from dilo_backend.transfer.face.chart import Chart, keys_of

# The skin that tells: what follows the jaw by this much, but not within this of the lips, which move by themselves.
TELLING, LIPS = 0.3, 25.0


class Jaw:
    """Read from the lower teeth, or without any from the model's actions that best explain the skin."""

    def __init__(self, source: Chart) -> None:
        anatomy = source.face.anatomy
        self.read = np.flatnonzero(source.teeth & (source.traits[:, JAW] > 0.5))
        self.points, self.by_action = source.vertices[self.read], None
        if not len(self.read):
            from_lips = closest(anatomy.vertices, anatomy.lips.edges[1])[0]
            watched = anatomy.visible & (anatomy.traits[:, JAW] > TELLING) & (from_lips > LIPS)
            skin = np.flatnonzero(source.having(Kind.SKIN))
            self.read = skin[
                closest(keys_of(anatomy.vertices, anatomy.normals, anatomy.traits)[watched], source.keys[skin])[1]
            ]
            teeth = (anatomy.kinds == Kind.MOUTH) & (anatomy.traits[:, JAW] > anatomy.traits[:, TONGUE])
            actions = np.stack(list(anatomy.actions.values()))
            self.points, self.by_action = source.face.points[teeth], actions[:, teeth]
            self.basis, self.mixing = np.linalg.qr(actions[:, watched].reshape(len(actions), -1).T)

    def __call__(self, moves: np.ndarray) -> Rigid:
        moves = moves[:, self.read]
        if self.by_action is not None:
            # A little resistance keeps actions that hardly show on this skin from explaining noise.
            system = np.vstack([self.mixing, np.eye(len(self.mixing))])
            wanted = np.pad(moves.reshape(len(moves), -1) @ self.basis, ((0, 0), (0, len(self.mixing))))
            moves = np.tensordot([nnls(system, each)[0] for each in wanted], self.by_action, 1)
        return Rigid.fitted(self.points, moves, np.ones(len(self.points)))
