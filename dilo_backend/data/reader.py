"""Read many files of one topology. Most of an OBJ file is its faces, which need parsing only once."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from dilo_backend.data.files import read_clip
from dilo_backend.data.mesh import Clip


class Reader:
    """Gives what `read_clip` gives, several times faster for an OBJ file whose faces repeat the last one's."""

    def __init__(self) -> None:
        self._last: tuple[bytes, Clip] | None = None

    def __call__(self, path: Path) -> Clip:
        if path.suffix.lower() != ".obj":
            return read_clip(path)
        head, _, faces = path.read_bytes().partition(b"\nf ")
        if self._last and faces == self._last[0] and b"\\\n" not in head.replace(b"\r", b""):
            last, lines = self._last[1], re.findall(rb"\nv[ \t]([^\n]*)", b"\n" + head.removeprefix(b"\xef\xbb\xbf"))
            # Whatever is unusual, such as vertices among the faces, is left to the full parser.
            if len(lines) == last.vertices.shape[1]:
                with suppress(ValueError):
                    return Clip(np.loadtxt(lines, usecols=(0, 1, 2))[None], last.faces, name=str(path))
        self._last = faces, read_clip(path)
        return self._last[1]
