"""Keep the outcome of a registration's search on disk, so that later runs need not search again.

A file is named after all that the search depends on, the code too, so it holds what a new search would find.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from blender_addon.shared.formats.versions import write_json
from dilo_backend.datasets.cache import cache_folder
from dilo_backend.model.dilo import Model
from dilo_backend.registration.fit import Fits

# At about 4 KB each. Those that were used longest ago make room.
MAX_FILES = 1000


def stored(search: Callable[[], tuple[Fits, int]], model: Model, *inputs: Tensor) -> tuple[Fits, int]:
    """The fit that `search` finds from these inputs, and its pose. A cache that is damaged or full only costs time."""
    digest = hashlib.sha256(_code_digest())
    for tensor in (*model.state_dict().values(), torch.from_numpy(model.template.faces), *inputs):
        digest.update(str(tensor.shape).encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    name = f"{digest.hexdigest()}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        path = _folder() / name
        content = json.loads(path.read_text())
        path.touch()
        return Fits(*map(model.tensor, content["fit"])), content["pose"]
    fit, pose = search()
    with suppress(OSError):
        write_json(_folder() / name, {"fit": [each.tolist() for each in vars(fit).values()], "pose": pose})
        for path in sorted(_folder().glob("*.json"), key=lambda each: each.stat().st_mtime)[:-MAX_FILES]:
            path.unlink()
    return fit, pose


def _folder() -> Path:
    folder = cache_folder() / "fits"
    folder.mkdir(exist_ok=True)
    return folder


@cache
def _code_digest() -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).digest()
