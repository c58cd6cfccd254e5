"""The batch script's importers take a file however it was saved, and refuse one that is cut short."""

import pytest
import trimesh

from blender_addon.scene.files import import_objects
from blender_addon.shared.errors import TransferError
from tests.scripts.clips import add_hero, new_scene, save

BALL = trimesh.creation.icosphere(1)
FILES = {
    "text.stl": BALL.export(file_type="stl_ascii").encode(),
    "binary.stl": BALL.export(file_type="stl"),
    "text.ply": BALL.export(file_type="ply", encoding="ascii"),
    "binary.ply": BALL.export(file_type="ply"),
    "text.obj": BALL.export(file_type="obj", header=None).lstrip().encode(),
}
CHANGES = {
    "bare CR": lambda content: content.replace(b"\n", b"\r"),
    "CR LF": lambda content: content.replace(b"\n", b"\r\n"),
    "byte order mark": lambda content: b"\xef\xbb\xbf" + content,
}


def imported(path, content):
    path.write_bytes(content)
    new_scene(24)
    before = set(path.parent.iterdir())
    (obj,) = import_objects(path)
    assert set(path.parent.iterdir()) == before
    return obj.name, len(obj.data.vertices), len(obj.data.polygons)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["text.stl", "text.ply", "text.obj"])
def test_a_text_file_is_read_however_it_was_saved(tmp_path, name, change):
    assert imported(tmp_path / name, CHANGES[change](FILES[name])) == ("text", 42, 80)


@pytest.mark.parametrize("name", ["binary.stl", "binary.ply"])
def test_trailing_bytes_are_ignored(tmp_path, name):
    assert imported(tmp_path / name, FILES[name] + b"\r\n\0") == ("binary", 42, 80)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, name):
    with pytest.raises(TransferError, match=f"{name} cannot be read: it is cut short"):
        imported(tmp_path / name, FILES[name].rstrip()[: -70 if name == "text.stl" else -4])


def test_a_gltf_with_a_byte_order_mark_and_a_vrm_are_read(tmp_path):
    new_scene(24)
    add_hero()
    text, binary = (save(tmp_path / f"my hero.{suffix}").read_bytes() for suffix in ("gltf", "glb"))
    wanted = imported(tmp_path / "my hero.glb", binary)
    assert imported(tmp_path / "my hero.gltf", CHANGES["byte order mark"](text)) == wanted
    assert imported(tmp_path / "hero.vrm", binary) == wanted
