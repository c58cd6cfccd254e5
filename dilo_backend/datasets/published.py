"""The paper's three data sets: how their files are named, and which meshes train and which test."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    """`pattern` finds the identity and the deformation in a file's path, less its extension.

    Identities and poses go by number. Without `test_identities` the last two test, and without
    `training_poses` all poses train.
    """

    name: str
    pattern: str
    up: str
    test_pairs: int
    test_identities: tuple[int, ...] = ()
    training_poses: range | None = None
    unseen_poses: range = range(0)
    # The paper draws this many at random where the split has more.
    training_meshes: int | None = None

    def parse(self, path: str) -> tuple[str, str] | None:
        """The identity and the deformation, with numbers written plainly."""
        if not (found := re.fullmatch(self.pattern, path, re.IGNORECASE)):
            return None
        identity, deformation = (str(int(part)) if part.isdigit() else part for part in found.groups())
        return identity, deformation

    def testing(self, identities: list[str]) -> list[str]:
        if self.test_identities:
            return [name for name in identities if name in map(str, self.test_identities)]
        return identities[-2:]

    def trains_on(self, deformation: str) -> bool:
        return self.training_poses is None or (deformation.isdigit() and int(deformation) in self.training_poses)

    def is_unseen(self, deformation: str) -> bool:
        return deformation.isdigit() and int(deformation) in self.unseen_poses


SMPL_NPT = Published("smpl-npt", r"(?:id)?(\d+)_(\d+)", "y", 72, tuple(range(16, 30)), range(200, 600), range(600, 800))
SMAL = Published(
    "smal",
    r"toy_(\d+)_(\d+)",
    "auto",
    400,
    (16, 17, 18, 19, 20, 22, 25, 32, 33, 36, 37, 40),
    range(400),
    range(400, 600),
    9000,
)
COMA = Published("coma", r"(FaceTalk_[^/]*_TA)/([^/]+)/[^/]+", "y", 400)
PUBLISHED = {each.name: each for each in (SMPL_NPT, SMAL, COMA)}
