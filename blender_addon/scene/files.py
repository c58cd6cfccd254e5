"""Bring characters in from files and take results out, for scripts."""

from pathlib import Path
from typing import Any

import bpy

from ..errors import TransferError
from .formats import export_selected_glb, import_file
from .objects import current_scene


def import_character(path: Path) -> tuple[Any, list[Any]]:
    """Import a file; returns its one mesh object, and all the objects that came with it."""
    before = set(bpy.data.objects)
    try:
        if path.suffix.lower() == ".blend":
            raise RuntimeError("open it as the scene and name the object")
        import_file(str(path.resolve()), path.suffix.lower())
    except RuntimeError as problem:
        raise TransferError(f"Cannot import {path}: {str(problem).strip().splitlines()[-1]}") from problem
    added = [obj for obj in bpy.data.objects if obj not in before]
    # Importers add hidden meshes as the shapes of bones.
    meshes = [obj for obj in added if obj.type == "MESH" and obj.visible_get()]
    if len(meshes) != 1:
        names = ", ".join(obj.name for obj in meshes) or "none"
        raise TransferError(f"{path} must hold one mesh (it has: {names}); join a character's parts first")
    return meshes[0], added


def save_glb(objects: list[Any], path: Path, rigged: bool) -> None:
    rigs = [obj.find_armature() for obj in objects] if rigged else []
    for each in current_scene().objects:
        each.select_set(each in objects or each in rigs)
    export_selected_glb(str(path), rigged)
