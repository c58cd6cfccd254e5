"""Sets of shape keys, as an .npz or as a folder of meshes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from blender_addon.shared.output import new_folder
from dilo_backend.data.files import check_destination, mesh_files, read_mesh, read_sequence
from dilo_backend.data.formats.npz import clip_from, read_arrays, write_npz
from dilo_backend.data.formats.obj import write_objs
from dilo_backend.data.mesh import NEUTRAL, Clip, Mesh
from dilo_backend.errors import InputError

# In a folder, the file that the others are measured from has one of these names, in any case.
REST_NAMES = (NEUTRAL, "basis", "rest")


@dataclass(frozen=True, eq=False)
class Key:
    """The mesh's vertices (V, 3) at a value of one, the slider's range, and whether the key is muted."""

    vertices: np.ndarray
    range: tuple[float, float] = (0.0, 1.0)
    muted: bool = False


@dataclass(frozen=True, eq=False)
class KeySet:
    """A mesh at rest, and its shape keys by name."""

    mesh: Mesh
    keys: dict[str, Key] = field(default_factory=dict)

    @staticmethod
    def of(clip: Clip) -> "KeySet":
        if clip.rest is None or not clip.names:
            raise InputError(f"{clip.name} is no set of shape keys: it needs 'rest', and 'names' for its frames")
        if len(set(clip.names)) < len(clip.names) or not all(clip.names):
            raise InputError(f"{clip.name} needs a different name for each of its shape keys")
        return KeySet(clip.poses()[0], dict(zip(clip.names, map(Key, clip.vertices), strict=True)))

    def only(self, names: Sequence[str]) -> "KeySet":
        if missing := [name for name in names if name not in self.keys]:
            raise InputError(f"{self.mesh.name} has no shape key '{missing[0]}'; it has: {', '.join(self.keys)}")
        return replace(self, keys={name: key for name, key in self.keys.items() if name in names})

    def clip(self) -> Clip:
        mesh = self.mesh
        if not self.keys:
            raise InputError(f"{mesh.name} has no shape keys")
        frames = np.stack([key.vertices for key in self.keys.values()])
        return Clip(frames, mesh.faces, mesh.vertices, mesh.name, mesh.landmarks, mesh.mask, tuple(self.keys))


def read_keys(path: str | Path) -> KeySet:
    """Return the shape keys in an .npz or a folder. A single mesh gives a set with no keys."""
    path = Path(path)
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() != ".npz" or not path.exists():
        return KeySet(read_mesh(path))
    arrays = read_arrays(path)
    clip = clip_from(arrays, path)
    if len(clip.vertices) == 1 and not clip.names:
        return KeySet(clip.frame(0))
    found, count = KeySet.of(clip), len(clip.names)
    ranges, muted = arrays.get("ranges", np.tile(Key.range, (count, 1))), arrays.get("muted", np.zeros(count))
    if (
        ranges.shape != (count, 2)
        or muted.shape != (count,)
        or not {ranges.dtype.kind, muted.dtype.kind} <= set("fiub")
    ):
        raise InputError(f"{path} needs two numbers in 'ranges' and one in 'muted' for each of its {count} shape keys")
    keys = (
        Key(shape, (float(low), float(high)), bool(off))
        for shape, (low, high), off in zip(clip.vertices, ranges, muted, strict=True)
    )
    return replace(found, keys=dict(zip(clip.names, keys, strict=True)))


def write_keys(path: str | Path, found: KeySet) -> None:
    """Write an .npz, or else a new folder of OBJ files, which hold no ranges."""
    path, clip, keys = Path(path), found.clip(), found.keys.values()
    check_destination(path)
    if path.suffix.lower() == ".npz":
        settings = {"ranges": [key.range for key in keys], "muted": [key.muted for key in keys]}
        write_npz(path, rest=clip.rest, vertices=clip.vertices, faces=clip.faces, names=clip.names, **settings)
    else:
        with new_folder(path) as draft:
            write_objs(draft, [NEUTRAL, *map(_stem, clip.names)], [found.mesh.vertices, *clip.vertices], clip.faces)


def _read_folder(folder: Path) -> KeySet:
    files = mesh_files(folder)
    rests = [path for path in files if path.stem.lower() in REST_NAMES]
    if len(rests) != 1:
        raise InputError(f"{folder} needs exactly one mesh at rest, named {' or '.join(REST_NAMES)}")
    files.remove(rests[0])
    if not files:
        return KeySet(read_mesh(rests[0]))
    whole, names = read_sequence([*rests, *files], str(folder)), tuple(unquote(path.stem) for path in files)
    return KeySet.of(replace(whole, vertices=whole.vertices[1:], rest=whole.vertices[0], names=names))


def _stem(name: str) -> str:
    """Return a key's name percent-encoded as a file name, which is neither hidden nor one of `REST_NAMES`."""
    reserved = name.startswith(".") or name.lower() in REST_NAMES
    return f"%{ord(name[0]):02X}{quote(name[1:], safe=' ')}" if reserved else quote(name, safe=" ")
