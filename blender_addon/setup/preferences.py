"""What the add-on's preferences mean for the backend. `panel` declares and draws them."""

from pathlib import Path
from typing import Any

import bpy

from ..client.settings import Settings
from ..shared.bundle import BUNDLE
from ..shared.errors import TransferError
from .environment import Environment
from .system import devices

ADDON = __name__.rsplit(".", 2)[0]
OFFLINE = "needs Allow Online Access, in Preferences > System > Network"


def preferences() -> Any:
    """Return the add-on's preferences, or None where a script has registered it from a checkout."""
    context: Any = bpy.context
    addon = context.preferences.addons.get(ADDON)
    return addon and addon.preferences


def environment() -> Environment | None:
    """Return the backend's private environment, or None unless the add-on was installed from its zip."""
    bundle = Path(__file__).parents[1] / BUNDLE
    return Environment(bundle, Path(bpy.utils.extension_path_user(ADDON))) if bundle.is_dir() else None


def settings() -> Settings:
    python = own.python if (own := environment()) else ""
    if not (chosen := preferences()):
        return Settings(python=python)
    address = chosen.address.strip()
    key, models = (bpy.path.abspath(path) for path in (chosen.key, chosen.models))
    return Settings(address if "://" in address or not address else f"tcp://{address}", key, python, models)


def check_can_set_up() -> None:
    if not (environment() and preferences()):
        raise TransferError("Run 'python scripts/run.py setup' in the project's folder")
    if not devices():
        raise TransferError("PyTorch no longer runs on an Intel Mac; name a remote backend in the add-on's preferences")


def check_online() -> None:
    if not online():
        raise TransferError(f"A backend on another machine {OFFLINE}")


def online() -> bool:
    return getattr(bpy.app, "online_access", True)  # Blender 4.2 brought the setting.
