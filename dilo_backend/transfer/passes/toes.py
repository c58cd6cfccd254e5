"""Keep toes that the source does not show as flat as they were modelled."""

from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.transfer.passes.stage import Actor, Poses, Seen


class Toes:
    """They would move by a guess, and so follow their foot instead."""

    def __init__(self, source: Actor, target: Actor) -> None:
        skeleton, self.target = target.skeleton, target
        is_shown = source.bound.has_skin | ~skeleton.in_foot | skeleton.column("foot")
        self.leaders = nearest_marked(skeleton.parents, is_shown)

    def __call__(self, source: Seen, target: Poses) -> Poses:
        return self.target.posed(target.rotations[:, self.leaders], target.joints[:, 0])
