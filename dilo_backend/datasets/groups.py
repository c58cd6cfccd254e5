"""A data set: meshes of one topology, grouped by identity, checked and memory-mapped."""

import hashlib
from pathlib import Path

import numpy as np

from dilo_backend.data.cloud import surface_through
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.data.sizes import surface_sizes
from dilo_backend.datasets.cache import check_one_topology, parsed
from dilo_backend.datasets.layout import find_layout
from dilo_backend.errors import InputError
from dilo_backend.progress import counting

# Enough poses of a point cloud to see which of its parts only touch.
COMPARED_POSES = 16


class Groups:
    """Meshes are numbered through all identities in turn, and those numbers are called rows.

    `owners`, `names`, `files` and `sizes` give each row's identity, deformation, file and root of its area.
    Point clouds, whose points match in order, are given rough `faces`.
    """

    def __init__(self, folder: Path) -> None:
        layout = find_layout(folder)
        self.folder, self.published, self.up = folder, layout.published, layout.up
        self.identities = list(layout.files)
        with counting("Reading meshes", sum(map(len, layout.files.values()))) as advance:
            self._parts = [parsed(folder, name, files, advance) for name, files in layout.files.items()]
        check_one_topology([part.files[0] for part in self._parts], [part.topology for part in self._parts])
        first = self._parts[0]
        self.faces, self.topology, self.vertex_count = first.faces(), first.topology, first.vertex_count
        self.owners = np.repeat(np.arange(len(self)), [len(part.names) for part in self._parts])
        self.names = np.concatenate([part.names for part in self._parts])
        self.sizes = np.concatenate([part.sizes for part in self._parts]).astype(np.float32)
        self.files = [file for part in self._parts for file in part.files]
        self.digest = hashlib.sha256("".join(part.digest for part in self._parts).encode()).hexdigest()
        self.are_clouds = not len(self.faces)
        if self.are_clouds:
            self._triangulate_clouds()

    def _triangulate_clouds(self) -> None:
        poses = self.take(np.unique(np.linspace(0, len(self._parts[0].names) - 1, COMPARED_POSES, dtype=int)))
        spreads = poses.std(1).sum(1)[:, None, None]
        self.faces = surface_through(poses / np.where(spreads > 0, spreads, 1), self.files[0])
        self.sizes = np.concatenate([surface_sizes(part.vertices(), self.faces) for part in self._parts])
        if not self.sizes.all():
            raise InputError(f"{self.files[self.sizes.argmin()]} has no size: all its points are in one place")

    def __len__(self) -> int:
        return len(self._parts)

    def read(self, index: int) -> Clip:
        """Return all of one identity's meshes."""
        part = self._parts[index]
        return Clip(part.vertices(), self.faces, name=self.identities[index], names=tuple(part.names))

    def mesh(self, row: int) -> Mesh:
        return Mesh(self.take(np.array([row]))[0], self.faces, self.files[row])

    def take(self, rows: np.ndarray, points: np.ndarray | None = None) -> np.ndarray:
        """Return the vertices (len(rows), V, 3) of some meshes, or the chosen `points` of them."""
        chosen = np.arange(self.vertex_count) if points is None else points
        taken = np.empty((len(rows), len(chosen), 3), np.float32)
        for owner in np.unique(self.owners[rows]):
            vertices, start = self._parts[owner].vertices(), np.searchsorted(self.owners, owner)
            for place in np.flatnonzero(self.owners[rows] == owner):
                taken[place] = vertices[rows[place] - start].take(chosen, 0)
        return taken

    def rows_of(self, identities: list[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, [self.identities.index(name) for name in identities]))

    def identities_of(self, rows: np.ndarray) -> list[str]:
        return [self.identities[owner] for owner in np.unique(self.owners[rows])]

    def by_identity(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return ascending rows, split where the identity changes."""
        return np.split(rows, np.flatnonzero(np.diff(self.owners[rows])) + 1)
