"""What the backend's Python API gives, for the tests in Blender to compare with."""

from pathlib import Path

from scripts.backend import in_backend


@in_backend
def training_set_size(folder):
    """The numbers of identities, meshes and vertices."""
    from dilo_backend.datasets.groups import Groups

    groups = Groups(Path(folder))
    return len(groups.identities), len(groups.owners), groups.vertex_count
