"""Start Blender with the add-on from this checkout: blender [scene.blend] -P scripts/panel.py"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import blender_addon
import scripts.blender_libraries  # noqa: F401

blender_addon.register()
