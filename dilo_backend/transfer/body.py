"""The transfer of whole-body motion, by bones or by nodes, with the face's on top."""

from collections.abc import Callable

import numpy as np

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.transfer.by_bones import BoneTransfer
from dilo_backend.transfer.by_nodes import NodeSteps, NodeTransfer
from dilo_backend.transfer.face.overlay import Overlay, face_of_rig, face_of_template
from dilo_backend.transfer.face.route import find_pair, neutral
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.route import Routes, pair
from dilo_backend.transfer.shape_keys.detail import Detail


class BodyTransfer:
    def __init__(self, routes: Routes, survey: Clip, target: Mesh, contacts: bool, cache: Cache) -> None:
        self.pairing = paired = pair(routes, survey.poses(), target, cache)
        self.move: Callable[[np.ndarray], Motion]
        if paired.model and paired.rigs:
            self.move = BoneTransfer(paired.model, *paired.rigs, survey, contacts)
            surface, watched = paired.rigs[0].surface, face_of_rig(paired.rigs[0])
        else:
            source, _ = both = paired.registrations()
            self.move = NodeTransfer(cache(NodeSteps, paired.model, *both), survey, contacts)
            surface, watched = source.surface, face_of_template(source) if paired.model else np.zeros(0, int)
        self.report = paired.report
        self.mask = None if survey.mask is None else cache(Detail, *paired.registrations()).weights(survey.mask)
        self.overlay = Overlay(
            surface,
            watched,
            lambda: find_pair(routes, neutral(survey), target, cache, thorough=False, needed=False),
            cache,
        )

    def __call__(self, source_frames: np.ndarray) -> Motion:
        motion = self.overlay(source_frames, self.move)
        return motion if self.mask is None else motion.scaled(self.mask[:, None], travels=False)
