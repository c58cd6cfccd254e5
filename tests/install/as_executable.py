"""Gives the bpy module the few command-line options of Blender's executable that `dilo` uses."""

import os
import sys
from pathlib import Path

import bpy

match sys.argv[1:]:
    case ["--version"]:
        print(f"Blender {bpy.app.version_string}")
    case ["--command", "extension", *words]:
        from bl_pkg.bl_extension_cli import cli_extension_handler

        if status := cli_extension_handler(words):
            sys.exit(status)
    case ["--background", "--python-expr", code]:
        if Path(bpy.utils.user_resource("CONFIG", path="userpref.blend")).exists():
            bpy.ops.wm.read_userpref()
        exec(code)
    case _:
        sys.exit(f"Unexpected arguments {sys.argv[1:]}")
sys.stdout.flush()
os._exit(0)  # The module may hang at exit while an add-on is registered.
