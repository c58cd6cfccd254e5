"""Transfer one mesh's animation onto another, without Blender's interface.

blender -b [scene.blend] -P scripts/batch.py -- --source S --target T [--action NAME] --output OUT
python scripts/batch.py [scene.blend] -- ...    (with the bpy module)
"""

import argparse
import sys
import traceback
from pathlib import Path
from typing import Any

import bpy

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import scripts.blender_libraries  # noqa: F401
from blender_addon.bake import Request, bake
from blender_addon.errors import TransferError
from blender_addon.link.backend import connector
from blender_addon.scene.files import import_character, save_glb, use_action
from blender_addon.scene.objects import current_scene, mesh_object
from blender_addon.scene.source import own_frames
from dilo_backend.data.output import replacing


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("batch.py", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene", nargs="?", type=Path, help="a .blend file to work in")
    parser.add_argument("--source", required=True, help="the animated mesh: an object's name, or a file")
    parser.add_argument("--target", required=True, help="the still mesh: an object's name, or a file")
    parser.add_argument("--action", help="the source's action to play (default: the one it has)")
    parser.add_argument("--frames", nargs=2, type=int, metavar=("FIRST", "LAST"), help="default: the source's own")
    parser.add_argument("--model", default="auto", help="auto, none to match the meshes directly, or a model's name")
    parser.add_argument("--output", required=True, type=Path, help="a .blend or .glb file")
    return parser.parse_args(words)


def own_arguments() -> list[str]:
    """Blender's executable has dealt with everything before "--"; under the module, that is ours too."""
    if bpy.app.binary_path:
        return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    return [word for word in sys.argv[1:] if word != "--"]


def character(name_or_file: str) -> tuple[Any, list[Any]]:
    """A mesh object, and the objects that were imported for it."""
    if name_or_file in current_scene().objects:
        return mesh_object(name_or_file), []
    if not Path(name_or_file).is_file():
        raise TransferError(f"'{name_or_file}' is neither an object in the scene nor a file")
    return import_character(Path(name_or_file))


def run(options: argparse.Namespace) -> None:
    output = options.output.resolve()
    if output.suffix.lower() not in (".blend", ".glb"):
        raise TransferError(f"{options.output}: the output must be a .blend or a .glb file")
    if options.scene:
        if not options.scene.is_file():
            raise TransferError(f"{options.scene} does not exist")
        bpy.ops.wm.open_mainfile(filepath=str(options.scene.resolve()))
    if output in (Path(each).resolve() for each in (options.source, options.target, bpy.data.filepath)):
        raise TransferError(f"{options.output} is one of the inputs; choose another output")
    new_scene = not bpy.data.filepath
    if new_scene:
        bpy.ops.wm.read_homefile(use_empty=True)

    # The action is chosen before the target is imported, which may bring one of the same name.
    source, imported = character(options.source)
    if options.action:
        use_action(source, options.action)
    first, last = options.frames or own_frames(source)
    target, _ = character(options.target)
    shown = ""
    for progress in bake(Request(source.name, target.name, range(first, last + 1), options.model)):
        if progress.text != shown:
            print(shown := progress.text, flush=True)

    for obj in imported:  # The source stands in the same spot, and would hide the result.
        obj.hide_render = True
        if obj.visible_get():
            obj.hide_set(True)
    if new_scene or output.suffix.lower() == ".glb":
        current_scene().frame_start, current_scene().frame_end = first, last
        current_scene().frame_set(first)
    if output.suffix.lower() == ".glb":
        with replacing(output.with_suffix(".glb")) as draft:
            save_glb(target, draft)
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        bpy.ops.wm.save_as_mainfile(filepath=str(output), compress=True)
    print(f"Wrote {options.output}")


def main() -> int:
    try:
        run(parse(own_arguments()))
    except (TransferError, OSError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 1
    except Exception:  # Blender would print it, and then exit with 0.
        traceback.print_exc()
        return 1
    finally:
        connector.stop()
    return 0


if __name__ == "__main__":
    sys.exit(main())
