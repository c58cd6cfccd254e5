"""DiLO's Python API. Each name's module is imported at its first use, so reading files never loads PyTorch.

from dilo_backend import read_clip, read_mesh, transfer_clip, write_clip

result = transfer_clip(read_clip("walk.npz"), read_mesh("hero.obj"))
write_clip("hero_walk.npz", result.vertices, result.faces)
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blender_addon.shared.clash import Clash as Clash
    from dilo_backend.data.files import read_clip as read_clip
    from dilo_backend.data.files import read_mesh as read_mesh
    from dilo_backend.data.files import write_clip as write_clip
    from dilo_backend.data.hints import Hints as Hints
    from dilo_backend.data.keys import KeySet as KeySet
    from dilo_backend.data.keys import read_keys as read_keys
    from dilo_backend.data.keys import write_keys as write_keys
    from dilo_backend.data.mesh import Clip as Clip
    from dilo_backend.data.mesh import Mesh as Mesh
    from dilo_backend.errors import DiloError as DiloError
    from dilo_backend.errors import FitError as FitError
    from dilo_backend.errors import InputError as InputError
    from dilo_backend.model.storage import load_model as load_model
    from dilo_backend.transfer.key_sets import add_expressions as add_expressions
    from dilo_backend.transfer.key_sets import transfer_keys as transfer_keys
    from dilo_backend.transfer.pipeline import Options as Options
    from dilo_backend.transfer.pipeline import transfer as transfer_clip  # noqa: F401
    from dilo_backend.transfer.rig_only import rig as rig

# Not `__lazy_modules__`, which Blender's Python ignores: it imports this package too, and has no PyTorch.
_HOMES = {
    "Clash": "blender_addon.shared.clash:Clash",
    "Clip": "dilo_backend.data.mesh:Clip",
    "DiloError": "dilo_backend.errors:DiloError",
    "FitError": "dilo_backend.errors:FitError",
    "Hints": "dilo_backend.data.hints:Hints",
    "InputError": "dilo_backend.errors:InputError",
    "KeySet": "dilo_backend.data.keys:KeySet",
    "Mesh": "dilo_backend.data.mesh:Mesh",
    "Options": "dilo_backend.transfer.pipeline:Options",
    "add_expressions": "dilo_backend.transfer.key_sets:add_expressions",
    "load_model": "dilo_backend.model.storage:load_model",
    "read_clip": "dilo_backend.data.files:read_clip",
    "read_keys": "dilo_backend.data.keys:read_keys",
    "read_mesh": "dilo_backend.data.files:read_mesh",
    "rig": "dilo_backend.transfer.rig_only:rig",
    "transfer_clip": "dilo_backend.transfer.pipeline:transfer",  # `dilo_backend.transfer` is the package.
    "transfer_keys": "dilo_backend.transfer.key_sets:transfer_keys",
    "write_clip": "dilo_backend.data.files:write_clip",
    "write_keys": "dilo_backend.data.keys:write_keys",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(_HOMES[name])


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
