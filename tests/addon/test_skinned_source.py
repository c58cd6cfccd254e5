"""A source that is read as its bones, and those that only look as if they could be."""

from contextlib import closing

import bpy
import numpy as np
import pytest

from blender_addon.client.client import finished
from blender_addon.scene.characters import character_of
from blender_addon.scene.read.skeleton_source import source_of
from blender_addon.scene.request import Take
from scripts.demo.puppet import puppet
from tests.scenes import add_rigged, shown

FRAMES = range(1, 31)


@pytest.fixture
def body():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_rigged("Actor", puppet(2))


def read(body):
    with closing(source_of(character_of(body), [Take(FRAMES)])) as source:
        return finished(source.survey(None)), finished(source.motion(slice(None)))


def test_the_bones_of_a_scaled_rig_that_travels_give_what_blender_shows(body):
    body.parent.scale = (2, 2, 2)
    for frame in (1, 30):
        body.parent.location.x = body.parent.rotation_euler.z = frame / 10
        for path in ("location", "rotation_euler"):
            body.parent.keyframe_insert(path, frame=frame)
    survey, matrices = read(body)
    skinned = [survey.skin.moved(survey.shape.vertices, each) for each in matrices]
    np.testing.assert_allclose(skinned, shown(body, FRAMES), atol=1e-4)


def flash(owner, path, on, off):
    """Animate a property on one frame that is not surveyed."""
    for frame, value in ((2, off), (3, on), (4, off)):
        setattr(owner, path, value)
        owner.keyframe_insert(path, frame=frame)


def twitch(body):
    body.shape_key_add()
    (key := body.shape_key_add()).data[0].co.z += 1
    flash(key, "value", 1, 0)


@pytest.mark.parametrize(
    "change",
    [
        twitch,
        lambda body: flash(body, "location", (1, 0, 0), (0, 0, 0)),
        lambda body: setattr(body.modifiers[0], "use_deform_preserve_volume", True),
        lambda body: setattr(body.parent.data.bones["LeftUpLeg"], "bbone_segments", 4),
        lambda body: body.modifiers.new("Smooth", "SMOOTH"),
        lambda body: body.vertex_groups.remove(body.vertex_groups["Head"]),
    ],
)
def test_a_mesh_that_anything_else_may_move_is_read_as_vertices(body, change):
    change(body)
    survey, frames = read(body)
    assert survey.skin is None
    np.testing.assert_allclose(frames, shown(body, FRAMES), atol=1e-5)
