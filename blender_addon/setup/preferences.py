"""The add-on's preferences, and what they mean for the link."""

import sys
from pathlib import Path
from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..client.bundle import BUNDLE
from ..client.settings import Settings
from ..shared.errors import TransferError
from .environment import CPU, CUDA, Environment

ADDON = __name__.rsplit(".", 2)[0]
DEVICES = [(CPU, "CPU", "Works everywhere, and takes about 1 GB")]
if sys.platform != "darwin":
    DEVICES.append((CUDA, "CUDA", "For an NVIDIA graphics card, and takes about 6 GB. Untested"))
OFFLINE = "needs Allow Online Access, in Preferences > System > Network"


class DiloPreferences(bpy.types.AddonPreferences):
    bl_idname = ADDON
    __annotations__ = {
        "device": EnumProperty(name="Device", description="The build of PyTorch to set up", items=DEVICES),
        "torch_index": StringProperty(
            name="PyTorch Index", description="A package index to get PyTorch from. If empty, the usual one"
        ),
        "models": StringProperty(
            name="Models", description="A folder of models from 'dilo train', to offer too", subtype="DIR_PATH"
        ),
        "address": StringProperty(
            name="Remote Backend",
            description="A running 'dilo serve', such as tcp://render-box:47615. If empty, Blender starts its own",
        ),
        "key": StringProperty(name="Key File", description="Your key for it, from 'dilo keygen'", subtype="FILE_PATH"),
    }

    def draw(self, context: Any) -> None:
        from .panel import draw_preferences

        draw_preferences(self.layout, context, self)


def preferences() -> Any:
    """None where a script has registered the add-on from a checkout."""
    context: Any = bpy.context
    addon = context.preferences.addons.get(ADDON)
    return addon and addon.preferences


def environment() -> Environment | None:
    """None unless the add-on was installed from its zip."""
    bundle = Path(__file__).parents[1] / BUNDLE
    return Environment(bundle, Path(bpy.utils.extension_path_user(ADDON))) if bundle.is_dir() else None


def settings() -> Settings:
    python = own.python if (own := environment()) else ""
    if not (chosen := preferences()):
        return Settings(python=python)
    address = chosen.address.strip()
    key, models = (bpy.path.abspath(path) for path in (chosen.key, chosen.models))
    return Settings(address if "://" in address or not address else f"tcp://{address}", key, python, models)


def check_online() -> None:
    if not online():
        raise TransferError(f"A backend on another machine {OFFLINE}")


def online() -> bool:
    return getattr(bpy.app, "online_access", True)  # Blender 4.2 brought the setting.
