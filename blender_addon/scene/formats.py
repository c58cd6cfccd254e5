"""Blender's importers and exporters, with the settings that keep an animation."""

from typing import Any

import bpy


def import_file(path: str, suffix: str) -> None:
    operators = {
        ".glb": ["import_scene.gltf"],
        ".gltf": ["import_scene.gltf"],
        ".fbx": ["import_scene.fbx"],
        ".obj": ["wm.obj_import"],
        ".ply": ["wm.ply_import", "import_mesh.ply"],
        ".stl": ["wm.stl_import"],
        ".abc": ["wm.alembic_import"],
        ".dae": ["wm.collada_import"],
    } | {usd: ["wm.usd_import"] for usd in (".usd", ".usda", ".usdc", ".usdz")}
    for name in operators.get(suffix, []):
        module, _, function = name.partition(".")
        if function in dir(getattr(bpy.ops, module)):
            getattr(getattr(bpy.ops, module), function)(filepath=path)
            return
    raise RuntimeError(f"this Blender has no importer for '{suffix}' files")


def export_selected_glb(path: str, rigged: bool) -> None:
    """Export the selection with its shape keys and their motion as one animation.

    A `rigged` one keeps its skin, and has the scene's playback baked, drivers included. Otherwise the skin is
    left out: glTF ignores the transform of a skinned node, which would lose the root motion.
    """
    export: Any = bpy.ops.export_scene.gltf
    one_animation: dict[str, Any] = {"export_nla_strips": False}
    if "export_animation_mode" in export.get_rna_type().properties:
        one_animation = {
            "export_animation_mode": "SCENE" if rigged else "ACTIVE_ACTIONS",
            "export_anim_scene_split_object": False,
        }
    export(filepath=path, export_format="GLB", use_selection=True, export_skins=rigged, **one_animation)
