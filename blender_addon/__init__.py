"""DiLO for Blender. The backend imports `shared` from here, so bpy is imported only on registering."""


def register() -> None:
    from . import setup, ui

    ui.register()
    setup.register()


def unregister() -> None:
    from . import setup, ui

    setup.unregister()
    ui.unregister()
