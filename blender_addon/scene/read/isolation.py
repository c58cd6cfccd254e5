"""A temporary scene with the source alone. A frame of a full set can take a hundred times longer to evaluate."""

from collections.abc import Sequence
from typing import Any

import bpy

from ..objects import any_object, current_scene

# The dot keeps it out of Blender's lists.
NAME = ".DiLO stage"
# These step only in the scene that is shown, unless they are baked.
SIMULATIONS = {"CLOTH", "SOFT_BODY", "DYNAMIC_PAINT", "PARTICLE_SYSTEM", "FLUID"}
RENDER_SETTINGS = ("fps", "fps_base", "frame_map_old", "frame_map_new", "use_simplify", "simplify_subdivision")


def can_isolate() -> bool:
    """Return whether nothing is simulated. The source may depend on any object, which a few frames do not show."""
    modifiers = [modifier for obj in current_scene().objects for modifier in obj.modifiers if modifier.show_viewport]
    simulated = any(each.type in SIMULATIONS or getattr(each, "bakes", None) for each in modifiers)
    return not (simulated or current_scene().rigidbody_world)


def isolated_scene(parts: Sequence[str]) -> Any:
    """Return a scene of these objects and what they depend on. It stays until `remove_isolated_scene`."""
    scene: Any = bpy.data.scenes.get(NAME)
    if not scene or set(scene.objects.keys()) != set(parts):
        remove_isolated_scene()
        scene = bpy.data.scenes.new(NAME)
        for setting in RENDER_SETTINGS:
            setattr(scene.render, setting, getattr(current_scene().render, setting))
        for name in parts:
            scene.collection.objects.link(any_object(name))
    return scene


def remove_isolated_scene() -> None:
    if scene := bpy.data.scenes.get(NAME):
        bpy.data.scenes.remove(scene)
