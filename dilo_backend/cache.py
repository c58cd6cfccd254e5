"""A cache of what was worked out about meshes, by their content and within a number of bytes."""

import copy
import gc
import hashlib
import sys
import threading
from collections.abc import Callable, Hashable
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
from torch import Tensor, nn

from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Mesh
from dilo_backend.data.skin import Skin

# Holds dozens of ordinary characters, or one of a million vertices.
BUDGET = 2**30
# Every entry is weighed whenever one is added.
MAX_ENTRIES = 256

Found = TypeVar("Found")


class Cache:
    """Calls functions, or remembers what they gave. What was used longest ago makes room.

    Meshes and arrays are known by their content, so a mesh's name and mask must not matter to the function.
    """

    def __init__(self, budget: int = BUDGET) -> None:
        self.budget = budget
        self.report: Callable[[str], None] = lambda text: None
        self._known: dict[tuple[Hashable, ...], Any] = {}
        self._lock = threading.Lock()

    def __call__(self, make: Callable[..., Found], *arguments: Any) -> Found:
        key = make, *(_key(each) for each in arguments if not isinstance(each, Cache))
        with self._lock:
            if key in self._known:
                self._known[key] = self._known.pop(key)
                return self._known[key]
        found = make(*arguments)
        with self._lock:
            self._known[key] = found
            self._make_room()
        return found

    def reporting(self, report: Callable[[str], None]) -> "Cache":
        """The same cache, for a job that wants to hear what is being worked out."""
        view = copy.copy(self)
        view.report = report
        return view

    def results_of(self, make: Callable[..., Found]) -> list[Found]:
        """Return what a function has given, the latest first."""
        with self._lock:
            return [found for key, found in reversed(self._known.items()) if key[0] is make]

    def _make_room(self) -> None:
        """Keep entries, from the latest on, as far as they fit. What several of them share is counted once."""
        weighed: set[int] = set()
        room = self.budget
        for age, (key, found) in enumerate(reversed(list(self._known.items()))):
            sizes = _sizes([*key, found], weighed)
            if age < MAX_ENTRIES and sum(sizes.values()) <= room:
                room -= sum(sizes.values())
                weighed.update(sizes)
            else:
                del self._known[key]


def _key(value: Any) -> Hashable:
    match value:
        case Mesh():
            return value.topology, _key(value.vertices), _key(value.landmarks), _key(value.hints)
        case Hints():
            return value.facing, value.up, tuple(value.joints), _key([*value.joints.values()]), _key(value.skin)
        case Skin():
            weights = value.weights
            return value.names, _key([value.parents, value.joints, weights.indptr, weights.indices, weights.data])
        case np.ndarray():
            return value.shape, hashlib.sha256(np.ascontiguousarray(value).data).digest()
        case list():
            return tuple(map(_key, value))
    return value


def _sizes(waiting: list[Any], weighed: set[int]) -> dict[int, int]:
    """The bytes of each object, by its id, that these keep alive and that is not yet `weighed`."""
    sizes: dict[int, int] = {}
    while waiting:
        each = waiting.pop()
        if id(each) in weighed or id(each) in sizes or isinstance(each, type | FunctionType | ModuleType):
            continue
        if isinstance(each, Tensor):
            sizes[id(each)] = each.untyped_storage().nbytes()
        elif isinstance(each, nn.Module):
            sizes[id(each)] = sum(tensor.nbytes for tensor in each.parameters())
        else:
            sizes[id(each)] = sys.getsizeof(each)
            waiting += [each.base] if isinstance(each, np.ndarray) else gc.get_referents(each)
    return sizes
