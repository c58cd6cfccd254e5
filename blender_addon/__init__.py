"""DiLO for Blender. The backend imports `link` from here, so bpy is imported only on registering."""

bl_info = {
    "name": "DiLO: Transfer Deformation",
    "description": "Move animation from one mesh to another, without a rig",
    "version": (0, 1, 0),
    "blender": (3, 4, 0),
    "location": "3D Viewport > Sidebar > DiLO",
    "category": "Animation",
}


def register() -> None:
    from . import ui

    ui.register()


def unregister() -> None:
    from . import ui

    ui.unregister()
