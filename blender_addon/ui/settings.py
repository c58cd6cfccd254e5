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

from ..scene.request import Keying, Output, Tuning
from ..shared.clash import Clash
from ..shared.wire import AXES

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
ALL, POSE, RANGE, ACTIONS = "ALL", "POSE", "RANGE", "ACTIONS"
FRAMES = [
    (ALL, "Whole Animation", "All of what the source plays now"),
    (POSE, "Current Pose", "The current frame alone"),
    (RANGE, "Frame Range", "Chosen frames of what the source plays now"),
    (ACTIONS, "Actions", "Chosen actions of the source, each to its own"),
]
STRIPS = "STRIPS"
LAYOUTS = [
    (STRIPS, "Strips", "NLA strips that play one after another"),
    (ACTIONS, "Actions", "Actions on their own frames, stashed in the NLA editor. The first one plays"),
]
COMPACT = "COMPACT"
KEYINGS = [
    (COMPACT, "Compact", "As few shape keys or keyframes as the tolerance allows"),
    ("PER_FRAME", "Key per Frame", "A shape key or a keyframe for each frame: exact, but large"),
]
OUTPUTS = [
    (Output.SHAPE_KEYS.value, "Shape Keys", "Animated shape keys, which hold every detail"),
    (Output.NEW_ARMATURE.value, "New Armature", "A skeleton with skin weights, as game engines take it"),
    (Output.OWN_ARMATURE.value, "Own Armature", "Actions on the armature that the target has"),
]
AUTOMATIC = "AUTO"
DIRECTIONS = [
    (AUTOMATIC, "Auto", "Find it from the mesh"),
    *((axis, axis.upper().rjust(2, "+"), "An axis of the world") for axis in AXES),
]
VARIED = [
    ("deformation", "Pose", "Draw new poses"),
    ("shape", "Shape", "Draw new proportions"),
    ("both", "Both", "Draw new poses and proportions"),
]
CHARACTER_TYPES = ("MESH", "ARMATURE", "EMPTY")


def _may_be_character(settings: Any, obj: Any) -> bool:
    return obj.type in (CHARACTER_TYPES if settings.mode == ANIMATION else ("MESH",))


def _side_fields(side: str, description: str) -> dict[str, Any]:
    name = side.title()
    return {
        side: PointerProperty(name=name, description=description, type=bpy.types.Object, poll=_may_be_character),
        f"{side}_collection": PointerProperty(
            name=name, description="A collection whose meshes are one character", type=bpy.types.Collection
        ),
        f"{side}_is_collection": BoolProperty(name="Collection", description="Choose a collection, not an object"),
        f"{side}_facing": EnumProperty(name="Facing", description=f"Where the {side} faces at rest", items=DIRECTIONS),
        f"{side}_up": EnumProperty(name="Up", description=f"Where the {side} has its head at rest", items=DIRECTIONS),
    }


class DiloName(bpy.types.PropertyGroup):
    """A shape key or an action, by the name that every property group has."""


class DiloSettings(bpy.types.PropertyGroup):
    __annotations__ = {
        "mode": EnumProperty(name="Mode", items=MODES),
        **_side_fields("source", "What moves. If empty, the selected character that is not the target"),
        **_side_fields("target", "What is changed. If empty, all that is selected but the source"),
        "frames": EnumProperty(name="Frames", items=FRAMES),
        "frame_step": IntProperty(name="Step", description="Transfer every so many frames", default=1, min=1),
        "actions": CollectionProperty(type=DiloName),
        "listed_action": IntProperty(name="Action"),
        "layout": EnumProperty(name="As", items=LAYOUTS),
        "in_place": BoolProperty(name="In Place", description="Leave out the way across the floor"),
        "output": EnumProperty(name="Output", items=OUTPUTS),
        "residual": BoolProperty(
            name="Residual", description="Add shape keys for what the bones cannot do, such as a breath"
        ),
        "contacts": BoolProperty(
            name="Contacts",
            description="Keep feet planted, hands where they touch, and limbs out of the body",
            default=Tuning.contacts,
        ),
        "t_pose": BoolProperty(name="T-Pose", description="Bring the character into a T-pose as it is rigged"),
        "keying": EnumProperty(name="Keys", items=KEYINGS),
        "tolerance": FloatProperty(
            name="Tolerance",
            description="How far compact keys may leave any vertex off, as a share of the target's height",
            default=100 * Keying.tolerance,
            min=0.001,
            max=10,
            soft_max=1,
            subtype="PERCENTAGE",
        ),
        "frame_start": IntProperty(name="Start", description="First frame to transfer", default=1),
        "frame_end": IntProperty(name="End", description="Last frame to transfer", default=250),
        "left_out": CollectionProperty(type=DiloName),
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
        "show_landmarks": BoolProperty(name="Show Landmarks", default=True),
        "vary": EnumProperty(name="Vary", items=VARIED),
        "count": IntProperty(name="Count", description="How many samples to add", default=4, min=1, max=64),
        "seed": IntProperty(name="Seed", description="The same seed gives the same samples", min=0),
        "set_folder": StringProperty(name="Folder", description="Where the training set goes", subtype="DIR_PATH"),
    }
