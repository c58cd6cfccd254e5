"""Canonical skeletons: the named bones that a binding network finds on a mesh. Each is data, in a TOML file."""

import tomllib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dilo_backend.errors import InputError, reading
from dilo_backend.geometry.bones.hierarchy import subtrees

SHIPPED = Path(__file__).with_name("skeletons")
LEFT, RIGHT = "Left", "Right"

Vector = tuple[float, float, float]
Range = tuple[Vector, Vector]
ZERO: Vector = (0, 0, 0)


@dataclass(frozen=True)
class Bone:
    """One bone. Angles are degrees about X, Y and Z of the reference pose. docs/training.md explains each field."""

    at: Vector
    parent: str = ""
    aliases: tuple[str, ...] = ()
    region: str = ""
    limb: str = ""
    chain: str = ""
    aim: str = ""
    foot: bool = False
    split: bool = False
    optional: bool = False
    modelled: Range = (ZERO, ZERO)
    relaxed: Range | None = None
    limits: Range = (ZERO, ZERO)


@dataclass(frozen=True)
class Prop:
    """A kind of shape that training fixes to one of some bones. docs/training.md explains each field."""

    bones: tuple[str, ...]
    chance: float
    at: Range
    size: Range
    unit: str = "bone"
    pair: float = 0.0
    reach: Vector = ZERO
    turn: Range = (ZERO, ZERO)
    drape: str = ""


@dataclass(frozen=True, eq=False)
class Skeleton:
    """K bones, each after its parent, in a reference pose where Z is up, the front is -Y and the left is +X.

    The mean rotation of the `trunk` bones is that of the character as a whole. The bones below `close_up`, and below
    its mirror image, are too small to find on the whole mesh and get a look of their own. `variety` scales how far
    training strays from the builds that it is given.
    """

    name: str
    bones: dict[str, Bone]
    trunk: tuple[str, ...]
    close_up: str = ""
    props: dict[str, Prop] = field(default_factory=dict)
    variety: float = 1.0

    @staticmethod
    def of(table: dict[str, Any]) -> "Skeleton":
        """Return the skeleton that a TOML or JSON table describes, with a right bone added for each left one."""
        bones = {name: Bone(**fields) for name, fields in table["bones"].items()}
        for name, bone in list(bones.items()):
            x, y, z = bone.at
            twin = replace(bone, at=(-x, y, z), parent=mirrored(bone.parent), aim=mirrored(bone.aim))
            bones.setdefault(mirrored(name), twin)
        props = {name: Prop(**fields) for name, fields in table.get("props", {}).items()}
        parts: dict[str, Any] = {"bones": bones, "trunk": tuple(table["trunk"]), "props": props}
        skeleton = Skeleton(**table | parts)
        if (skeleton.parents >= np.arange(len(bones))).any() or (skeleton.parents < 0).sum() != 1:
            raise ValueError("it needs one root, and each bone after its parent")
        return skeleton

    def __len__(self) -> int:
        return len(self.bones)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.bones)

    def index(self, name: str) -> int:
        """Return a bone's number, or -1 for no name."""
        if name and name not in self.bones:
            raise InputError(f"The {self.name} skeleton has no bone '{name}'; it has {', '.join(self.names)}")
        return self.names.index(name) if name else -1

    def column(self, key: str) -> np.ndarray:
        """Return one field of every bone (K, ...)."""
        return np.array([getattr(bone, key) for bone in self.bones.values()])

    @cached_property
    def parents(self) -> np.ndarray:
        return np.array([self.index(bone.parent) for bone in self.bones.values()])

    @cached_property
    def joints(self) -> np.ndarray:
        return self.column("at").astype(np.float32)

    @cached_property
    def twins(self) -> np.ndarray:
        """Each bone's mirror image (K,), which is itself in the middle."""
        return np.array([self.index(mirrored(name)) for name in self.names])

    @cached_property
    def is_right(self) -> np.ndarray:
        return np.array([name.startswith(RIGHT) for name in self.names])

    @cached_property
    def lefts(self) -> np.ndarray:
        """Each bone (K,), or its twin if it is on the right."""
        return np.where(self.is_right, self.twins, np.arange(len(self)))

    @cached_property
    def subtrees(self) -> np.ndarray:
        """Row k (K, K) marks bone k and all below it."""
        return subtrees(self.parents)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Marks (K, K) the pairs of bones that share a joint."""
        children = self.parents == np.arange(len(self))[:, None]
        return children | children.T

    @cached_property
    def ends(self) -> np.ndarray:
        """The bone (K,) whose joint each one leads to: its first child on its own side, or -1 for none."""
        sides = np.sign(self.joints[:, 0]) * (self.twins != np.arange(len(self)))
        follows = (self.parents == np.arange(len(self))[:, None]) & (sides == sides[:, None])
        follows[self.close_ups] = False
        return np.where(follows.any(1), follows.argmax(1), -1)

    @cached_property
    def directions(self) -> np.ndarray:
        """Unit vectors (K, 3) along the bones. One without an end goes on as its parent leads to it."""
        along = np.where(
            self.ends[:, None] < 0, self.joints - self.joints[self.parents], self.joints[self.ends] - self.joints
        )
        return along / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-9)

    @cached_property
    def middles(self) -> np.ndarray:
        """A point (K, 3) halfway along each bone, or its joint if it has no end."""
        return (self.joints + np.where(self.ends[:, None] < 0, self.joints, self.joints[self.ends])) / 2

    @cached_property
    def mirrors(self) -> np.ndarray:
        """The signs (K, 3) that take a left bone's angles to each bone's own."""
        return np.where(self.is_right[:, None], (1.0, -1, -1), 1)

    @cached_property
    def trunk_bones(self) -> np.ndarray:
        return np.array([self.index(name) for name in self.trunk])

    @cached_property
    def back(self) -> np.ndarray:
        """The middle bones after the root that lead to the limb that is farthest from it, such as an arm."""
        above = self.subtrees[:, self.limbs()] & (self.twins == np.arange(len(self)))[:, None]
        return np.flatnonzero(max(above.T, key=np.sum, default=[]))[1:]

    @cached_property
    def close_ups(self) -> list[int]:
        """The bones, left and right, whose descendants get a close-up."""
        return [self.index(name) for name in (self.close_up, mirrored(self.close_up)) if name]

    @cached_property
    def is_detail(self) -> np.ndarray:
        """Marks the bones (K,) that only a close-up shows, such as fingers."""
        return self.in_hand & ~np.isin(np.arange(len(self)), self.close_ups)

    @cached_property
    def is_optional(self) -> np.ndarray:
        """Marks the bones (K,) that a whole character may lack: fingers, toes, and those that say so."""
        return self.is_detail | (self.in_foot & ~self.column("foot")) | self.subtrees[self.column("optional")].any(0)

    def limbs(self, kind: str = "") -> np.ndarray:
        """Return the first bone of each limb, or of each of one kind: "arm" or "leg"."""
        limb = self.column("limb")
        return np.flatnonzero(limb == kind if kind else limb != "")

    def limb_bones(self, kind: str) -> np.ndarray:
        """Return the first three bones (L, 3) of each limb of one kind that has so many."""
        uppers = self.limbs(kind)
        bones = np.stack([uppers, self.ends[uppers], self.ends[self.ends[uppers]]], 1)
        return bones[(bones >= 0).all(1)]

    @cached_property
    def in_limb(self) -> np.ndarray:
        return self.subtrees[self.limbs()].any(0)

    @cached_property
    def in_trunk(self) -> np.ndarray:
        """Marks the bones (K,) that lead from the root to a limb, as a head or a tail does not."""
        return self.subtrees[:, self.limbs()].any(1) & ~self.in_limb

    @cached_property
    def in_arm(self) -> np.ndarray:
        return self.subtrees[self.limbs("arm")].any(0)

    @cached_property
    def in_hand(self) -> np.ndarray:
        return self.subtrees[self.close_ups].any(0)

    @cached_property
    def in_foot(self) -> np.ndarray:
        return self.subtrees[self.column("foot")].any(0)

    @cached_property
    def regions(self) -> np.ndarray:
        """A number (K,) for each bone's region. A bone that names none is in its parent's."""
        names = self.column("region").tolist()
        for bone, parent in enumerate(self.parents):
            names[bone] = names[bone] or names[parent]
        return np.unique(names, return_inverse=True)[1]


def mirrored(name: str) -> str:
    """Return the name of the bone on the other side."""
    return (
        RIGHT + name.removeprefix(LEFT) if name.startswith(LEFT) else name.replace(RIGHT, LEFT, name.startswith(RIGHT))
    )


def shipped_skeletons() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


def load_skeleton(choice: str | Path) -> Skeleton:
    """Return a shipped skeleton by name, or any by the path of its TOML file."""
    path = shipped_skeletons().get(str(choice), Path(choice))
    if not path.is_file():
        raise InputError(f"{choice} is neither a skeleton's file nor a shipped one ({', '.join(shipped_skeletons())})")
    with reading(path, "a skeleton"):
        return Skeleton.of(tomllib.loads(path.read_text("utf-8-sig")))
