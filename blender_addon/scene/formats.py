"""Blender's importers and exporters, with the settings that keep an animation."""

import os
import re
from codecs import BOM_UTF8
from glob import escape
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from tempfile import mkstemp
from typing import Any

import bpy
import numpy as np

from ..shared.errors import TransferError
from ..shared.formats.gltf import GLTF_SUFFIXES, gltf_companions
from ..shared.formats.ply import ply_header_lines, ply_tables
from ..shared.formats.stl import STL_HEADER, STL_TRIANGLE, stl_corners

LOOSE_USD = (".usd", ".usda", ".usdc")
USD = (*LOOSE_USD, ".usdz")
# Each with its operators, the newest first.
IMPORTERS = {
    **{suffix: ["import_scene.gltf"] for suffix in GLTF_SUFFIXES},
    ".fbx": ["import_scene.fbx"],
    ".bvh": ["import_anim.bvh"],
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
# Otherwise FBX animation comes in a frame late, and BVH's at the scene's rate, with turns that blend badly.
IMPORT_SETTINGS: dict[str, dict[str, Any]] = {
    ".fbx": {"anim_offset": 0},
    ".bvh": {"frame_start": 0, "update_scene_fps": True, "rotate_mode": "QUATERNION"},
}


def import_file(path: Path) -> None:
    """Import a file, or a cleaned copy where Blender would misread it. One that is cut short raises ValueError."""
    if bpy.app.version < (4, 0):  # Its importers use a name and a file mode that Debian no longer has.
        vars(np).setdefault("bool", bool)
        vars(import_module("io_anim_bvh.import_bvh"))["open"] = lambda file, _mode: Path(file).open()  # noqa: SIM115
    suffix = path.suffix.lower()
    operator, settings = _operator(IMPORTERS, path, "read"), IMPORT_SETTINGS.get(suffix, {})
    if (content := _cleaned(path)) is None:
        _call(operator, path, settings)
        return
    # A copy must be where the original is to find the files that it refers to.
    handle, name = mkstemp(suffix, ".dilo-", path.parent if any(map(Path.is_file, companion_files(path))) else None)
    copy = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        _call(operator, copy, settings)
    finally:
        copy.unlink()
    for block in (*bpy.data.objects, *bpy.data.meshes):
        if block.name == copy.stem:
            block.name = path.stem


def companion_files(path: Path) -> list[Path]:
    """Return the files that an importer may read with this one, and that Blender's scene would not tell of."""
    suffix = path.suffix.lower()
    if not path.is_file():
        # Blender's path of a tiled image.
        return sorted(path.parent.glob(re.sub("<UDIM>|<UVTILE>", "*", escape(path.name)))) if "<U" in path.name else []
    if suffix == ".obj":
        lines = re.findall(rb"mtllib[ \t]+([^\r\n]+)", path.read_bytes())
        names = {os.fsdecode(name.strip(b' \t"')) for line in lines for name in (line, *line.split())}
        own = [path.with_suffix(".mtl")]  # Blender also looks for this one.
        return [*(path.parent / name for name in sorted(names)), *own]
    if suffix in LOOSE_USD and (usd := _usd()):
        layers, assets, _ = usd.UsdUtils.ComputeAllDependencies(str(path))
        return [Path(each) for each in (*(layer.realPath for layer in layers), *assets)]
    return gltf_companions(path)


def usd_frame_rate(path: Path) -> float | None:
    """Return a USD file's time codes a second. Blender's importer takes each for a frame, whatever the scene's rate."""
    usd = _usd()
    return usd.Usd.Stage.Open(str(path)).GetTimeCodesPerSecond() if usd else None


def _usd() -> Any:
    """Return Blender's own USD library, if this build has it."""
    getattr(bpy.utils, "expose_bundled_modules", lambda: None)()
    return __import__("pxr", fromlist=["Usd", "UsdUtils"]) if find_spec("pxr") else None


def _cleaned(path: Path) -> bytes | None:
    """Return a file's content as Blender's importer needs it, or None if the file will do."""
    suffix = path.suffix.lower()
    if suffix == ".stl":
        corners = stl_corners(path)
        triangles = np.zeros(len(corners) // 3, STL_TRIANGLE)
        triangles["corners"] = corners.reshape(-1, 9)
        return len(triangles).to_bytes(4, "little").rjust(STL_HEADER) + triangles.tobytes()
    if suffix == ".ply":
        ply_tables(path)
        with path.open("rb") as file:
            lines = takewhile(b"end_header".__ne__, map(bytes.strip, ply_header_lines(file)))
            header, body = b"\n".join([b"ply", *filter(None, lines), b"end_header\n"]), file.read()
        is_text = re.search(rb"\nformat\s+ascii", header)
        return header + (re.sub(rb"[\r\n]+", b"\n", body).lstrip() + b"\n" if is_text else body)
    if suffix not in (".obj", ".gltf"):
        return None
    content = path.read_bytes()
    clean = re.sub(rb"\r(?!\n)", b"\n", content.removeprefix(BOM_UTF8))
    if suffix == ".obj" and re.fullmatch(rb"[fv](\s+\S+){0,2}", clean.rstrip().rpartition(b"\n")[2]):
        raise ValueError("it is cut short")
    return None if clean == content else clean


def check_exporter(path: Path) -> None:
    _operator(EXPORTERS, path, "write")


def export_selection(path: Path, rigged: bool, animated: bool, has_controls: bool) -> None:
    """Write the selected objects, as they play over the scene's frames if a .glb or an .fbx is to be `animated`.

    Of a rig that `has_controls`, only the deforming bones are written.
    """
    settings = _export_settings(path.suffix.lower(), rigged, animated)
    bones = {"export_def_bones": has_controls, "use_armature_deform_only": has_controls}
    _call(_operator(EXPORTERS, path, "write"), path, settings | bones)


def _export_settings(suffix: str, rigged: bool, animated: bool) -> dict[str, Any]:
    if suffix == ".glb":
        return {
            "export_format": "GLB", "use_selection": True, "use_active_scene": True,
            "export_skins": rigged, "export_animations": animated, "export_try_sparse_sk": animated,
            # One animation of all that plays, drivers included.
            "export_animation_mode": "SCENE", "export_anim_scene_split_object": False, "export_nla_strips": False,
        }  # fmt: skip
    if suffix == ".fbx":
        return {
            "use_selection": True, "add_leaf_bones": False, "path_mode": "COPY", "embed_textures": True,
            # Each of these would lose the shape keys, their animation, or its accuracy.
            "use_mesh_modifiers": False, "bake_anim_use_all_actions": False, "bake_anim_use_nla_strips": False,
            "bake_anim_simplify_factor": 0, "bake_anim": animated,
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
    """Call an operator with those of the settings that this version of Blender has."""
    known = operator.get_rna_type().properties
    if operator(filepath=str(path), **{key: value for key, value in settings.items() if key in known}) != {"FINISHED"}:
        raise RuntimeError("Blender gave up on it")
