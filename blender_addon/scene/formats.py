"""Blender's importers and exporters, with the settings that keep an animation."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError

LOOSE_USD = (".usd", ".usda", ".usdc")
USD = (*LOOSE_USD, ".usdz")
# Each with its operators, the newest first.
IMPORTERS = {
    ".glb": ["import_scene.gltf"],
    ".gltf": ["import_scene.gltf"],
    ".fbx": ["import_scene.fbx"],
    ".obj": ["wm.obj_import"],
    ".ply": ["wm.ply_import", "import_mesh.ply"],
    ".stl": ["wm.stl_import"],
    ".abc": ["wm.alembic_import"],
    ".dae": ["wm.collada_import"],
} | {suffix: ["wm.usd_import"] for suffix in USD}
EXPORTERS = {
    ".blend": ["wm.save_as_mainfile"],
    ".glb": ["export_scene.gltf"],
    ".fbx": ["export_scene.fbx"],
    ".abc": ["wm.alembic_export"],
} | {suffix: ["wm.usd_export"] for suffix in USD}
OUTPUT_SUFFIXES = tuple(EXPORTERS)
# Otherwise FBX animation comes in a frame late.
IMPORT_SETTINGS = {".fbx": {"anim_offset": 0}}


def import_file(path: Path) -> None:
    if bpy.app.version < (4, 0):  # Its glTF importer uses a name that Debian's NumPy no longer has.
        vars(np).setdefault("bool", bool)
    _call(_operator(IMPORTERS, path, "read"), path, IMPORT_SETTINGS.get(path.suffix.lower(), {}))


def check_exporter(path: Path) -> None:
    _operator(EXPORTERS, path, "write")


def export_selection(path: Path, rigged: bool) -> None:
    """Write the selected objects as they play over the scene's frames; but a .glb that is not `rigged` is still."""
    _call(_operator(EXPORTERS, path, "write"), path, _export_settings(path.suffix.lower(), rigged))


def _export_settings(suffix: str, rigged: bool) -> dict[str, Any]:
    if suffix == ".glb":
        return {
            "export_format": "GLB", "use_selection": True, "use_active_scene": True,
            "export_skins": rigged, "export_animations": rigged, "export_try_sparse_sk": rigged,
            # One animation of all that plays, drivers included.
            "export_animation_mode": "SCENE", "export_anim_scene_split_object": False, "export_nla_strips": False,
        }  # fmt: skip
    if suffix == ".fbx":
        return {
            "use_selection": True, "add_leaf_bones": False, "path_mode": "COPY", "embed_textures": True,
            # Each of these would lose the shape keys, their animation, or its accuracy.
            "use_mesh_modifiers": False, "bake_anim_use_all_actions": False, "bake_anim_use_nla_strips": False,
            "bake_anim_simplify_factor": 0,
        }  # fmt: skip
    if suffix == ".abc":
        return {
            "selected": True,
            "apply_subdiv": True,
            "face_sets": True,
            "evaluation_mode": "VIEWPORT",
        }
    packed = suffix not in LOOSE_USD
    return {
        "selected_objects_only": True, "export_animation": True, "evaluation_mode": "VIEWPORT",
        # A cache of points, since few programs read USD's blend shapes.
        "export_shapekeys": False, "export_armatures": False, "export_subdivision": "TESSELLATE",
        # The file is moved into place afterwards, which relative paths would not survive.
        "export_textures": packed, "export_textures_mode": "NEW" if packed else "KEEP", "relative_paths": packed,
        "convert_world_material": False,
    }  # fmt: skip


def _operator(operators: dict[str, list[str]], path: Path, verb: str) -> Any:
    for name in operators.get(path.suffix.lower(), []):
        module, _, function = name.partition(".")
        if function in dir(getattr(bpy.ops, module)):
            return getattr(getattr(bpy.ops, module), function)
    raise TransferError(f"{path}: this build of Blender {bpy.app.version_string} cannot {verb} '{path.suffix}' files")


def _call(operator: Any, path: Path, settings: dict[str, Any]) -> None:
    """With the settings that this version has."""
    known = operator.get_rna_type().properties
    if operator(filepath=str(path), **{key: value for key, value in settings.items() if key in known}) != {"FINISHED"}:
        raise RuntimeError("Blender gave up on it")
