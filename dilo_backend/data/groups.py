"""A training set on disk: one sub-folder of meshes per identity, all of one topology."""

from pathlib import Path

from dilo_backend.data.files import mesh_files, read_clip, read_sequence
from dilo_backend.data.mesh import Clip
from dilo_backend.errors import InputError


class Groups:
    """Reads one identity at a time, since a whole set at full resolution may not fit in memory."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self.folder = folder
        identities = (path for path in sorted(folder.iterdir()) if path.is_dir() and not path.name.startswith("."))
        self._files = [files for path in identities if (files := mesh_files(path))]
        if len(self._files) < 2:
            raise InputError(f"{folder} needs a sub-folder of meshes for each of at least two identities")
        self._first = read_clip(self._files[0][0]).frame(0)

    def __len__(self) -> int:
        return len(self._files)

    def read(self, index: int) -> Clip:
        files = self._files[index]
        clip = read_sequence(files, str(files[0].parent))
        clip.check_topology(self._first)
        return clip
