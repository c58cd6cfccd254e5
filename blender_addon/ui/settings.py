"""The panel's fields, and what they default to."""

from typing import Any

import bpy
from bpy.props import BoolProperty, IntProperty, PointerProperty

from ..bake import Request
from ..errors import TransferError
from ..scene.source import own_frames


def _is_mesh(_settings: Any, obj: Any) -> bool:
    return obj.type == "MESH"


class DiloSettings(bpy.types.PropertyGroup):
    __annotations__ = {
        "source": PointerProperty(
            name="Source",
            description="The animated mesh. If empty, the selected mesh that is not the target",
            type=bpy.types.Object,
            poll=_is_mesh,
        ),
        "target": PointerProperty(
            name="Target",
            description="The mesh to animate. If empty, the active object",
            type=bpy.types.Object,
            poll=_is_mesh,
        ),
        "use_range": BoolProperty(
            name="Custom Frame Range", description="Choose the frames, instead of the source's whole animation"
        ),
        "frame_start": IntProperty(name="Start", description="First frame to transfer", default=1),
        "frame_end": IntProperty(name="End", description="Last frame to transfer", default=250),
    }


def chosen_objects(context: Any) -> tuple[Any, Any]:
    """The source and the target; either is None where neither its field nor the selection settles it."""
    settings, active = context.scene.dilo, context.view_layer.objects.active
    target = settings.target or (active if active and active.type == "MESH" and active != settings.source else None)
    others = [obj for obj in context.selected_objects if obj.type == "MESH" and obj != target]
    return settings.source or (others[0] if len(others) == 1 else None), target


def chosen_request(context: Any) -> Request:
    settings = context.scene.dilo
    source, target = chosen_objects(context)
    if not (source and target):
        raise TransferError("Select the animated mesh, then Shift-select the still one, or fill in both fields")
    first, last = (settings.frame_start, settings.frame_end) if settings.use_range else own_frames(source)
    return Request(source.name, target.name, range(first, last + 1))
