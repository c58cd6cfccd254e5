"""What may happen during a bake. Each time the scene stays as it was, and the next try works."""

import os
import signal

import bpy
import numpy as np
import pytest

from blender_addon.client import own
from blender_addon.client.backend import connector
from blender_addon.scene.characters import character_of
from blender_addon.scene.compat import action_curves
from blender_addon.scene.request import Character, KeysRequest, Request, Take, Tuning
from blender_addon.scene.write import animation as write
from blender_addon.shared import limits, schedule
from blender_addon.shared.errors import TransferError
from blender_addon.tasks.bake import bake
from blender_addon.tasks.copy_keys import copy_keys
from blender_addon.ui.status import status
from scripts.benchmark.error import pose_error
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.scenes import add_rigged, add_stick, select, shown, snapshot

pytestmark = pytest.mark.usefixtures("addon")
FIGURE = puppet(2)
SOURCE, TARGET = 'Gi"ver \\ é', "Ta]ker's \"\\"
KICK = 'Kick "high" \\'
STAGES = ["Reading", "Fitting", "frame 0", "frame 4", "making keys", "Writing"]


@pytest.fixture(autouse=True)
def scene(monkeypatch):
    monkeypatch.setattr(schedule, "PART_CHUNK_FRAMES", 2)
    monkeypatch.setattr(schedule, "BONE_CHUNK_FRAMES", 2)
    bpy.ops.wm.read_homefile(use_empty=True)
    select(add_rigged(SOURCE, FIGURE), add_mesh(TARGET, FIGURE.vertices, FIGURE.faces))
    bpy.data.actions["Kick"].name = KICK


def named(name):
    return bpy.data.objects[name]


def steps_until(text):
    source, target = (character_of(named(name)) for name in (SOURCE, TARGET))
    steps = bake(Request(source, (target,), (Take(range(1, 31), KICK),)))
    next(progress for progress in steps if text in progress.text)
    return steps


def assert_next_try_works():
    select(named(SOURCE), named(TARGET))
    assert bpy.ops.dilo.transfer() == {"FINISHED"}
    assert pose_error(*(shown(named(name), range(1, 6)) for name in (TARGET, SOURCE))) < 0.01


def assert_fails_and_changes_nothing(steps, cause):
    before = snapshot()
    with pytest.raises(TransferError, match=cause):
        list(steps)
    assert snapshot()[0] == before[0]
    assert bpy.data.scenes.keys() == ["Scene"]


@pytest.mark.parametrize("stage", STAGES)
def test_cancelling_changes_nothing(stage):
    before = snapshot()
    steps_until(stage).close()
    assert snapshot() == before
    assert_next_try_works()


def move(obj):
    obj.location.x += 1


def sculpt(obj):
    obj.data.vertices[0].co.z += 0.1


def extend(obj):
    obj.data.vertices.add(1)
    obj.data.update()


def rename(obj):
    obj.name = "Renamed"


def edit(obj):
    select(obj)
    bpy.ops.object.mode_set(mode="EDIT")


@pytest.mark.parametrize("name", [SOURCE, TARGET])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda obj: bpy.data.objects.remove(obj), "There is no object"),
        (rename, "There is no object"),
        (move, "was changed during the transfer"),
        (sculpt, "was changed during the transfer"),
        (extend, "was changed during the transfer|leave it unedited"),
        (edit, "is in Edit Mode"),
    ],
)
def test_a_change_to_either_mesh_is_noticed(name, change, cause):
    steps = steps_until("frame 4")
    change(named(name))
    bpy.context.view_layer.update()
    assert_fails_and_changes_nothing(steps, cause)


def rekey(_source):
    action = bpy.data.actions[KICK]
    curve = next(action_curves(action, action.slots[0].identifier))
    curve.keyframe_points[1].co.y += 0.5


def repaint(source):
    source.vertex_groups["LeftUpLeg"].remove(range(len(source.data.vertices)))
    source.data.update()


def constrain_and_scrub(source):
    limit = source.parent.pose.bones["LeftUpLeg"].constraints.new("LIMIT_ROTATION")
    limit.use_limit_x, limit.min_x, limit.owner_space = True, -0.3, "LOCAL"
    bpy.context.scene.frame_set(2)


@pytest.mark.parametrize("change", [rekey, repaint, constrain_and_scrub])
def test_an_edit_of_the_source_that_leaves_its_first_frame_alone_is_noticed(change):
    steps = steps_until("making keys")
    change(named(SOURCE))
    assert_fails_and_changes_nothing(steps, "was changed during the transfer")


def test_an_edit_of_the_source_that_is_reverted_is_noticed_in_the_frames_read_meanwhile():
    bone, steps = named(SOURCE).parent.pose.bones["Head"], steps_until("frame 4")
    bone.constraints.new("LIMIT_SCALE").use_max_x = True
    next(progress for progress in steps if "frame 6" in progress.text)
    bone.constraints.remove(bone.constraints[0])
    assert_fails_and_changes_nothing(steps, "was changed during the transfer")


def test_a_source_key_that_is_sculpted_while_keys_are_copied_is_noticed():
    source = named(SOURCE)
    source.shape_key_add(name="Basis")
    key = source.shape_key_add(name="Bump")
    steps = copy_keys(KeysRequest(Character(SOURCE, (SOURCE,)), (Character(TARGET, (TARGET,)),), tuning=Tuning("none")))
    next(progress for progress in steps if "key 0" in progress.text)
    key.data[0].co.z += 0.01
    assert_fails_and_changes_nothing(steps, "was changed during the transfer")


def test_an_undo_that_leaves_the_meshes_alone_does_no_harm():
    bpy.ops.ed.undo_push()
    bpy.ops.object.empty_add()
    bpy.ops.ed.undo_push()
    steps = steps_until("frame 4")
    bpy.ops.ed.undo()
    assert "Empty" not in bpy.data.objects
    assert list(steps)[-1].text.startswith("30 frames")
    assert np.ptp(shown(named(TARGET), [3, 9]), axis=0).max() > 0.5


def test_a_file_saved_meanwhile_holds_nothing_of_the_bake(tmp_path):
    before, steps = snapshot()[1], steps_until("frame 4")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "meanwhile.blend"))
    assert list(steps)[-1].text.startswith("30 frames")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "meanwhile.blend"))
    assert snapshot()[1] == before


def test_loading_another_file_ends_the_bake():
    steps = steps_until("frame 4")
    bpy.ops.wm.read_homefile(use_empty=True)
    assert_fails_and_changes_nothing(steps, "There is no object")


def test_a_backend_that_dies_or_freezes_is_reported_and_the_next_transfer_starts_another(monkeypatch):
    monkeypatch.setenv("DILO_ADDRESS", "")
    for stage, fault in (("Fitting", signal.SIGKILL), ("frame 0", signal.SIGSTOP)):
        steps = steps_until(stage)
        os.kill((process := connector.own.process).pid, fault)
        assert_fails_and_changes_nothing(steps, "The backend")
        process.wait(10)
        monkeypatch.setattr(own, "FROZEN_SECONDS", 3)
    steps_until("Fitting").close()
    connector.own.process.kill()
    connector.own.process.wait()
    assert_next_try_works()


def test_a_fault_while_writing_leaves_the_earlier_result_whole(monkeypatch):
    def fail_last(obj, *arguments):
        key_root(obj, *arguments)
        if obj.name == "Sword":
            raise MemoryError

    bpy.data.objects.remove(named(TARGET))
    rig = add_rigged(TARGET, FIGURE).parent
    add_stick("Sword", (-0.78, 0, 1.23), (-0.78, -1, 1.23), rig, "RightHand")
    list(steps_until("Reading"))
    played, before, key_root = shown(named(TARGET), range(1, 13)), snapshot(), write.key_root
    monkeypatch.setattr(write, "key_root", fail_last)
    select(named(SOURCE), named(TARGET))
    with pytest.raises(RuntimeError, match="memory"):
        bpy.ops.dilo.transfer()
    assert snapshot() == before
    np.testing.assert_array_equal(shown(named(TARGET), range(1, 13)), played)


def lose_place(obj):
    obj.data.vertices[5].co.x = float("nan")


def flatten(obj):
    obj.scale = (0, 0, 0)


def strip_faces(obj):
    obj.data.clear_geometry()
    obj.data.from_pydata(FIGURE.vertices.tolist(), [], [])


@pytest.mark.parametrize("name", [SOURCE, TARGET])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lose_place, "NaN"),
        (flatten, "scaled to zero|no surface"),
        (strip_faces, "no faces"),
        (lambda obj: obj.data.clear_geometry(), "no vertices"),
    ],
)
def test_a_bad_mesh_gets_one_line_that_names_it(name, spoil, cause, capfd):
    spoil(named(name))
    bpy.context.view_layer.update()
    with pytest.raises(RuntimeError, match=cause):
        bpy.ops.dilo.transfer()
    assert f"'{name}'" in status.error
    assert "\n" not in status.error
    assert "Traceback" not in capfd.readouterr().err


def test_too_many_frames_are_refused_before_any_is_read():
    settings = bpy.context.scene.dilo
    settings.frames, settings.frame_end = "RANGE", 2**30
    with pytest.raises(RuntimeError, match=f"the limit is {limits.MAX_FRAMES:,}"):
        bpy.ops.dilo.transfer()
