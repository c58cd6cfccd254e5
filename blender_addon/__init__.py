"""DiLO for Blender. The backend imports `shared` from here, so bpy is imported only on registering."""

bl_info = {
    "name": "DiLO: Transfer Deformation",
    "description": "Move animation from one mesh to another, without a rig",
    "version": (0, 1, 0),
    "blender": (3, 4, 0),
    "location": "3D Viewport > Sidebar > DiLO",
    "category": "Animation",
}
# Blender 4.2 to 5.0 bundle the first; later ones and some Linux distributions use the second.
BLENDER_PYTHONS = ("3.11", "3.13")


def register() -> None:
    from . import setup, ui

    ui.register()
    setup.register()


def unregister() -> None:
    from . import setup, ui

    setup.unregister()
    ui.unregister()
