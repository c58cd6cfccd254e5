"""Transfer animation or shape keys between characters, without Blender's interface.

blender -b [scene.blend] -P scripts/batch.py -- --source S --target T [--action NAME] --output OUT
blender -b [scene.blend] -P scripts/batch.py -- --manifest FILE [--shard 2/8]
python scripts/batch.py [scene.blend] -- ...    (with the bpy module)
"""

import argparse
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ..client.backend import connector
from ..scene.request import SELECTED
from ..shared.clash import Clash
from ..shared.wire import AXES
from .jobs import Input, Job, Settings
from .loading import load
from .manifest import read_manifest
from .runner import USERS_ERRORS, check_outputs, run_jobs, shard_of
from .supervisor import Journal, supervise, worker_journal


def main() -> int:
    """Return the exit status. Blender would print an exception, and then exit with 0."""
    journal, status = worker_journal(), 1
    try:
        options = _parse(_own_arguments())
        status = supervise() if options.manifest and not journal else int(not _run(options, journal or Journal()))
    except USERS_ERRORS as problem:
        print(f"error: {problem}", file=sys.stderr)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
    finally:
        connector.stop()
    if journal:
        journal.finish(status)
    return status


def _run(options: argparse.Namespace, journal: Journal) -> bool:
    opened = options.scene or bpy.data.filepath
    scene, manifest, report = Path(opened).absolute() if opened else None, options.manifest, options.report
    if manifest:
        jobs = read_manifest(manifest, scene, partial(_list_actions, journal))
        shard = "-{}-of-{}".format(*options.shard) if options.shard else ""
        report = report or manifest.with_name(f"{manifest.stem}.report{shard}.json")
    else:
        jobs = [_single_job(options, scene)]
    check_outputs(jobs, report, manifest)
    return run_jobs(shard_of(jobs, *options.shard or (1, 1)), report, journal, bool(manifest), options.force)


def _list_actions(journal: Journal, job: Job) -> tuple[str, ...]:
    """Return the actions that a job's patterns match. If its source cannot be read they stay, and its job fails."""
    patterns = job.settings.actions

    def matches() -> list[str]:
        with suppress(Exception):
            return [str(take.action) for take in load(replace(job, settings=Settings(actions=patterns))).takes]
        return list(patterns)

    if not re.search(r"[*?]", "".join(patterns)):
        return patterns
    return tuple(journal.once(f"actions of {job!r}", matches, lambda _: list(patterns)))


def _single_job(options: argparse.Namespace, scene: Path | None) -> Job:
    def named(word: str, without: list[str]) -> Input:
        file = Path(word).absolute()
        return Input(file.stem, file, tuple(without)) if file.is_file() else Input(word, None, tuple(without))

    given: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in vars(options).items()
    }
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings) if field.name in given})
    if "keys" in options and options.source and not settings.keys:
        settings = replace(settings, keys=("*",))
    source = named(options.source, options.source_without) if options.source else None
    targets = tuple(named(each, options.target_without) for each in options.target)
    return Job(scene, source, targets, tuple(each.absolute() for each in options.output), settings)


def _own_arguments() -> list[str]:
    """Return the words after "--" under Blender's executable, and all of them under its module."""
    if bpy.app.binary_path:
        return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    return [word for word in sys.argv[1:] if word != "--"]


def _shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"(\d+)/(\d+)", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shard from 1/N to N/N")
    return int(numbers[1]), int(numbers[2])


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("batch.py", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene", nargs="?", type=Path, help="a .blend file to work in")
    parser.add_argument("--report", type=Path, help="a JSON file to report in (default: beside the manifest)")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--manifest", type=Path, help="a TOML or JSON file of sources, actions and targets")
    add("--source", help="the character that moves: a file, or an object or a collection of the scene")
    add("--expressions", action="store_true", help="add the 52 ARKit shape keys, without a source")
    add("--rig", action="store_true", default=argparse.SUPPRESS, help="give the targets an armature, without a source")

    add = parser.add_argument_group("with a manifest").add_argument
    add("--shard", type=_shard, metavar="I/N", help="do only the Ith of N shares of the jobs")
    add("--force", action="store_true", help="do finished jobs again")

    add = parser.add_argument_group("for a single job").add_argument
    add("--target", action="append", help="a character to change, named as the source is; may be repeated")
    add(
        "--output",
        action="append",
        type=Path,
        help="a .blend, .glb, .fbx, .abc or .usd file, or a .png contact sheet; may be repeated",
    )
    for side in ("source", "target"):
        add(f"--{side}-without", nargs="+", action="extend", default=[], metavar="NAME", help="objects to leave out")

    # Settings that are not given are left out of the result, and keep their defaults.
    add = parser.add_argument_group("its settings", argument_default=argparse.SUPPRESS).add_argument
    add("--action", dest="actions", nargs="+", action="extend", metavar="NAME", help="default: what plays now")
    add("--frames", nargs=2, type=int, metavar=("FIRST", "LAST"), help="default: the source's own")
    add("--step", type=int, help="take every so many frames")
    add("--armature", action="store_true", help="key a new armature, instead of shape keys")
    add("--own-armature", action="store_true", help="key the armature that the target has")
    add("--residual", action="store_true", help="with --armature, add shape keys for what its bones cannot do")
    add("--t-pose", action="store_true", help="with --rig, bring the targets into a T-pose")
    add("--no-contacts", dest="contacts", action="store_false", help="do not correct feet, hands and collisions")
    add("--in-place", action="store_true", help="leave out the travel")
    add("--key-per-frame", action="store_true", help="a shape key for each frame, instead of compact keys")
    add("--tolerance", type=float, help=f"of compact keys, as a share of the height (default: {Settings.tolerance})")
    add("--separate-actions", action="store_true", help="in a .blend, do not line the actions up on the timeline")
    add("--keys", nargs="*", metavar="NAME", help="transfer these shape keys, or all, instead of frames")
    add("--clash", choices=[each.value for each in Clash], help="if a key's name is taken (default: skip)")
    add("--model", help="auto, none to match the meshes directly, or a model's name")
    add("--strength", type=float, help="a factor on the deformation")
    for side in ("source", "target"):
        add(f"--{side}-mask", nargs="?", const=SELECTED, metavar="GROUP", help="a vertex group, or else the selection")
        add(f"--{side}-facing", choices=AXES, metavar="AXIS", help=f"in Blender's world, such as --{side}-facing=-y")
        add(f"--{side}-up", choices=AXES, metavar="AXIS", help="in Blender's world, such as z")
    add("--softness", type=float, help="how far masks fade in, from 0 to 1")

    options = parser.parse_args(words)
    single = [options.target, options.output, options.source_without, options.target_without]
    if options.manifest and (any(single) or any(field.name in options for field in fields(Settings))):
        parser.error("with --manifest, targets, outputs and settings go in the manifest")
    if not options.manifest and (options.shard or not (options.target and options.output)):
        parser.error("a single job needs --target and --output, and takes no --shard")
    return options
