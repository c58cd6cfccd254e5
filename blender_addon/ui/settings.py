"""The panel's fields."""

from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from ..link.clash import Clash
from ..request import Tuning

ANIMATION, KEYS, EXPRESSIONS = "ANIMATION", "KEYS", "EXPRESSIONS"
MODES = [
    (ANIMATION, "Animation", "Make the target move as the source does"),
    (KEYS, "Shape Keys", "Give the targets the source's shape keys, with their drivers and animation"),
    (EXPRESSIONS, "Expressions", "Give heads the 52 ARKit shape keys, without a source"),
]
CLASHES = [
    (Clash.SKIP.value, "Skip", "Keep the target's key, and leave the new one out"),
    (Clash.REPLACE.value, "Replace", "Overwrite the target's key"),
    (Clash.RENAME.value, "Rename", "Keep both, and give the new key a number"),
]
WHOLE, GROUP, SELECTION = "WHOLE", "GROUP", "SELECTION"
MASKS = [
    (WHOLE, "Whole Mesh", "No mask"),
    (GROUP, "Vertex Group", "Only a vertex group, by its weights"),
    (SELECTION, "Selected Vertices", "Only the vertices that were last selected in Edit Mode"),
]


def _is_mesh(_settings: Any, obj: Any) -> bool:
    return obj.type == "MESH"


class DiloKeyName(bpy.types.PropertyGroup):
    """A shape key, by the name that every property group has."""


class DiloSettings(bpy.types.PropertyGroup):
    __annotations__ = {
        "mode": EnumProperty(name="Mode", items=MODES),
        "source": PointerProperty(
            name="Source",
            description="The mesh that moves. If empty, the selected mesh that is not the target",
            type=bpy.types.Object,
            poll=_is_mesh,
        ),
        "target": PointerProperty(
            name="Target",
            description="The mesh to change. If empty, the active object, or for shape keys all other selected meshes",
            type=bpy.types.Object,
            poll=_is_mesh,
        ),
        "use_range": BoolProperty(
            name="Custom Frame Range", description="Choose the frames, instead of the source's whole animation"
        ),
        "frame_start": IntProperty(name="Start", description="First frame to transfer", default=1),
        "frame_end": IntProperty(name="End", description="Last frame to transfer", default=250),
        "left_out": CollectionProperty(type=DiloKeyName),
        "listed_key": IntProperty(name="Shape Key"),
        "clash": EnumProperty(
            name="Same Name", description="What to do if a target has a key of that name", items=CLASHES
        ),
        "model": StringProperty(
            name="Model", description="auto, none to match the meshes directly, or a model's name", default=Tuning.model
        ),
        "strength": FloatProperty(
            name="Strength", description="A factor on the deformation", default=Tuning.strength, soft_min=0, soft_max=2
        ),
        "softness": FloatProperty(
            name="Soft Edge",
            description="How far a mask fades in, as a share of the way from its edge to its middle",
            default=Tuning.softness,
            min=0,
            max=1,
            subtype="FACTOR",
        ),
        "source_mask": EnumProperty(name="From", description="The part of the source that counts", items=MASKS),
        "target_mask": EnumProperty(name="Onto", description="The part of the target that changes", items=MASKS),
        "source_group": StringProperty(name="Group"),
        "target_group": StringProperty(name="Group"),
    }
