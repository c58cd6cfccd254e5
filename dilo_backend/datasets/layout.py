"""Find a data set's files, and the identity and deformation of each."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from blender_addon.shared.formats.versions import read_json, write_json
from dilo_backend.data.files import mesh_files
from dilo_backend.data.mesh import Clip
from dilo_backend.datasets.published import PUBLISHED, Published
from dilo_backend.errors import InputError, reading

# Marks a generated set as standing in for a published one, whose splits it then has.
MANIFEST = "dilo-dataset.json"
# Holds the rigged characters that a set was generated from. It is not named like a mesh, and so is no identity.
RIGS = "characters.rigs"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout:
    """Each identity's files, with the name of the deformation that each file's own name gives."""

    files: dict[str, dict[Path, str]]
    published: Published | None = None
    up: str = "auto"


def find_layout(folder: Path) -> Layout:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    paths = {path: path.relative_to(folder).with_suffix("").as_posix() for path in _files_below(folder)}
    for published in PUBLISHED.values():
        if layout := _as_published(paths, published):
            return layout
    files: dict[str, dict[Path, str]] = defaultdict(dict)
    for path, relative in paths.items():
        identity, inside, name = relative.partition("/")
        if inside:
            files[identity][path] = deformation_name(identity, name)
    if len(files) < 2:
        raise InputError(f"{folder} needs a sub-folder of meshes for each of at least two identities")
    if (folder / MANIFEST).exists():
        return Layout(dict(files), _read_manifest(folder / MANIFEST), "z")
    return Layout(dict(files), up="z" if (folder / RIGS).exists() else "auto")


def is_data_set(path: Path) -> bool:
    try:
        find_layout(path)
    except InputError:
        return False
    return True


def frame_names(clip: Clip, name: str) -> list[str]:
    """Return a name for each frame: the clip's own, or else `name`, numbered if there are several frames."""
    count = len(clip.vertices)
    return list(clip.names) or ([name] if count == 1 else [f"{name}:{frame}" for frame in range(count)])


def deformation_name(identity: str, stem: str) -> str:
    """Return a file's stem without its identity: 'jump' for hero/hero_jump.obj and for hero/jump.obj."""
    for separator in "_-. ":
        stem = stem.removeprefix(identity + separator)
    return stem


def write_manifest(folder: Path, published: Published) -> None:
    write_json(folder / MANIFEST, {"stands_in_for": published.name}, FORMAT_VERSION)


def _read_manifest(path: Path) -> Published:
    with reading(path, "a data set's manifest"):
        return PUBLISHED[read_json(path, FORMAT_VERSION)["stands_in_for"]]


def _files_below(folder: Path) -> list[Path]:
    inner = (path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    ordered = sorted(inner, key=lambda path: _order(path.name))
    return [*mesh_files(folder), *(file for path in ordered for file in _files_below(path))]


def _as_published(paths: dict[Path, str], published: Published) -> Layout | None:
    files: dict[str, dict[Path, str]] = defaultdict(dict)
    for path, relative in paths.items():
        if parsed := published.parse(relative):
            files[parsed[0]][path] = parsed[1]
    # A few stray files may happen to be named so.
    if len(files) < 2 or 2 * sum(map(len, files.values())) < len(paths):
        return None
    ordered = {name: files[name] for name in sorted(files, key=_order)}
    training = set(ordered) - set(published.testing(list(ordered)))
    if sum(any(map(published.trains_on, files[name].values())) for name in training) < 2:
        return Layout(ordered)  # Named like the published set, but not that set.
    return Layout(ordered, published, published.up)


def _order(name: str) -> tuple[int, str]:
    return int(name) if name.isdecimal() else -1, name
