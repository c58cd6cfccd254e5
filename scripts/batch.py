"""Transfer one mesh's animation or shape keys onto others, without Blender's interface.

blender -b [scene.blend] -P scripts/batch.py -- --source S --target T [--action NAME] --output OUT
blender -b [scene.blend] -P scripts/batch.py -- --source S --keys --target T --target U --output OUT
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
from blender_addon.bake import bake
from blender_addon.copy_keys import copy_keys
from blender_addon.errors import TransferError
from blender_addon.job import Steps
from blender_addon.link.backend import connector
from blender_addon.link.clash import Clash
from blender_addon.request import SELECTED, KeysRequest, Request, Take, Tuning
from blender_addon.scene.characters import character_of
from blender_addon.scene.files import import_character, save_glb
from blender_addon.scene.objects import current_scene, mesh_object
from blender_addon.scene.takes import take_of
from dilo_backend.data.output import replacing


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("batch.py", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("scene", nargs="?", type=Path, help="a .blend file to work in")
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("--source", help="the mesh that moves: an object's name, or a file")
    origin.add_argument("--expressions", action="store_true", help="add the 52 ARKit shape keys, without a source")
    add("--target", required=True, action="append", help="a mesh to change, likewise; may be repeated")
    add("--output", required=True, type=Path, help="a .blend or .glb file")
    add("--action", help="the source's action to play (default: the one it has)")
    add("--frames", nargs=2, type=int, metavar=("FIRST", "LAST"), help="default: the source's own")
    add("--keys", nargs="*", metavar="NAME", help="transfer these shape keys, or all, instead of frames")
    add("--clash", choices=[each.value for each in Clash], default="skip", help="if a key's name is taken")
    add("--model", default=Tuning.model, help="auto, none to match the meshes directly, or a model's name")
    add("--strength", type=float, default=Tuning.strength, help="a factor on the deformation")
    for side in ("source", "target"):
        add(f"--{side}-mask", nargs="?", const=SELECTED, metavar="GROUP", help="a vertex group, or else the selection")
    add("--softness", type=float, default=Tuning.softness, help="how far masks fade in, from 0 to 1")
    options = parser.parse_args(words)
    if options.expressions and (options.action or options.source_mask is not None):
        parser.error("--expressions has no source, so it takes no --action and no --source-mask")
    return options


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
    inputs = [options.source or "", *options.target, bpy.data.filepath]
    if output in (Path(each).resolve() for each in inputs):
        raise TransferError(f"{options.output} is one of the inputs; choose another output")
    new_scene, as_glb = not bpy.data.filepath, output.suffix.lower() == ".glb"
    if new_scene:
        bpy.ops.wm.read_homefile(use_empty=True)

    # The action is chosen before the targets are imported, which may bring one of the same name.
    source, imported = character(options.source) if options.source else (None, [])
    own = take_of(character_of(source), options.action).frames if source else None
    scene = current_scene()
    first, last = options.frames or ((own[0], own[-1]) if own else (scene.frame_start, scene.frame_end))
    targets = [character(each)[0] for each in options.target]
    shown = ""
    for progress in steps(options, source, targets, range(first, last + 1)):
        if progress.text != shown:
            print(shown := progress.text, flush=True)

    for obj in imported:  # The source stands in the same spot, and would hide the result.
        obj.hide_render = True
        if obj.visible_get():
            obj.hide_set(True)
    if new_scene or as_glb:
        scene.frame_start, scene.frame_end = first, last
        scene.frame_set(first)
    if as_glb:
        with replacing(output.with_suffix(".glb")) as draft:
            save_glb(targets, draft, rigged=wants_keys(options))
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        bpy.ops.wm.save_as_mainfile(filepath=str(output), compress=True)
    print(f"Wrote {options.output}")


def wants_keys(options: argparse.Namespace) -> bool:
    return options.expressions or options.keys is not None


def steps(options: argparse.Namespace, source: Any, targets: list[Any], frames: range) -> Steps[None]:
    tuning = Tuning(options.model, options.strength, options.softness, options.source_mask, options.target_mask)
    names = tuple(obj.name for obj in targets)
    if wants_keys(options):
        keys = tuple(options.keys) if options.keys else None
        yield from copy_keys(KeysRequest(source and source.name, names, keys, Clash(options.clash), tuning))
    else:
        takes = (Take(frames, options.action),)
        yield from bake(Request(character_of(source), tuple(map(character_of, targets)), takes, tuning))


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
