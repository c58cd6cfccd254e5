"""A file of sources, actions and targets, as jobs."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_type_hints

from ..shared.errors import TransferError
from ..shared.formats.versions import versioned
from .jobs import Input, Job, Settings

FORMAT_VERSION = 1
TEXTS, TABLES = tuple[str, ...], tuple[dict, ...]
SETTINGS = get_type_hints(Settings)
# What stands at the top serves every job. A source's entry overrides it, and a target's entry both.
SHARED = SETTINGS | {"scene": str, "output": TEXTS}
TOP = SHARED | {"format_version": int, "source": TABLES, "target": TABLES}
ENTRY = SHARED | {"file": str, "object": str, "name": str, "without": TEXTS}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a text", dict: "a table"}
NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')

Table = dict[str, Any]
# Gives the names that a job's patterns for actions stand for.
Lister = Callable[[Job], tuple[str, ...]]


def read_manifest(path: Path, scene: Path | None, list_actions: Lister) -> list[Job]:
    """Return the jobs, target by target, so that a shard registers few targets. `scene` is the default one."""
    try:
        text = path.read_text("utf-8-sig")
        content = versioned((json.loads if path.suffix.lower() == ".json" else tomllib.loads)(text), FORMAT_VERSION)
    except (OSError, ValueError) as problem:
        raise TransferError(f"{path} cannot be read as a manifest: {problem}") from problem
    try:
        top: Table = ({"scene": str(scene)} if scene else {}) | _checked(content, TOP)
        sources, targets = ([_checked(entry, ENTRY) for entry in top.get(side, ())] for side in ("source", "target"))
        if not sources and all((top | target).get("rig") for target in targets):
            sources = [{}]
        if not (sources and targets):
            raise TransferError("At least one [[source]] and one [[target]] are needed")
        folder = path.absolute().parent
        return [
            job for target in targets for source in sources for job in _jobs(top, source, target, folder, list_actions)
        ]
    except TransferError as problem:
        raise TransferError(f"{path}: {problem}") from problem


def _jobs(top: Table, source: Table, target: Table, folder: Path, list_actions: Lister) -> Iterator[Job]:
    """Yield one job, or one for each action if the outputs are named after it."""
    merged = top | source | target
    if not (patterns := merged.get("output")):
        raise TransferError('An output is needed, such as output = "out/{source}_{target}.glb"')
    scene = _path(folder, merged["scene"]) if "scene" in merged else None
    settings = Settings(**{key: value for key, value in merged.items() if key in SETTINGS})
    source_input, target_input = None if settings.rig and not source else _input(source, folder), _input(target, folder)
    source_name = source_input.name if source_input else "rig"
    names = {"source": source.get("name", source_name), "target": target.get("name", target_input.name)}

    def job(own: Settings, **more: str) -> Job:
        outputs = tuple(_path(folder, _filled(pattern, names | more)) for pattern in patterns)
        return Job(scene, source_input, (target_input,), outputs, own)

    if not any("{action}" in pattern for pattern in patterns):
        yield job(settings)
    elif not settings.actions:
        raise TransferError(f"The output is named after the action, but '{source_name}' lists none; \"*\" takes all")
    else:
        for action in list_actions(Job(scene, source_input, (), (), settings)):
            yield job(replace(settings, actions=(action,)), action=action)


def _input(entry: Table, folder: Path) -> Input:
    if ("file" in entry) == ("object" in entry):
        raise TransferError("Each source and target needs either a 'file', or an 'object' of the scene")
    file = _path(folder, entry["file"]) if "file" in entry else None
    return Input(file.stem if file else entry["object"], file, entry.get("without", ()))


def _path(folder: Path, text: str) -> Path:
    """Return a path from the manifest's folder. Backslashes separate folders on every system."""
    if re.search(r"[\x00-\x1f]", text):
        raise TransferError(f"A backslash in the path {text!r} was read as an escape; write / in its place")
    return folder / Path(text.replace("\\", "/")).expanduser()


def _filled(pattern: str, names: dict[str, str]) -> str:
    def name(field: re.Match) -> str:
        if field[1] not in names:
            raise TransferError(f"An output may hold {{source}}, {{action}} and {{target}}, but not {field[0]}")
        return NOT_IN_FILE_NAMES.sub("_", names[field[1]])

    return re.sub(r"\{(\w+)\}", name, pattern)


def _checked(table: Table, kinds: dict[str, Any]) -> Table:
    for key in table.keys() - kinds.keys():
        near = "".join(f"; did you mean '{name}'?" for name in get_close_matches(key, kinds, 1))
        raise TransferError(f"There is no setting '{key}' in that place{near}")
    return {key: _value(key, value, kinds[key]) for key, value in table.items()}


def _value(key: str, value: Any, kind: Any) -> Any:
    """Return a setting checked against its type. A single value may stand for a list of one."""
    single = getattr(kind, "__args__", [kind])[0]
    if getattr(kind, "__origin__", None) is tuple:
        return tuple(_value(key, each, single) for each in (value if isinstance(value, list) else [value]))
    if type(value) is not single and (single, type(value)) != (float, int):
        raise TransferError(f"'{key}' takes {KINDS[single]}, not {value!r}")
    return single(value)
