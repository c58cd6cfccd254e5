import pytest

from blender_addon.shared.schedule import survey_frames


@pytest.fixture
def meshes(walker, still):
    return {
        "source": walker.vertices[survey_frames(len(walker.vertices))],
        "source_faces": walker.faces,
        "rest": walker.rest,
        "source_name": "Walker",
        "target": still.vertices,
        "target_faces": still.faces,
        "target_name": "Puppet",
    }
