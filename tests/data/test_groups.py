import os
import re

import numpy as np
import pytest
import trimesh

from dilo_backend.data.files import read_frames
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.formats.obj import ObjReader
from dilo_backend.data.sizes import surface_sizes
from dilo_backend.datasets import cache
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import split_groups
from dilo_backend.errors import InputError
from tests.worms import write_worms

BOX = trimesh.creation.box()


def write_box(path, height=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    box = trimesh.Trimesh(BOX.vertices * (1, 1, height), BOX.faces, process=False)
    box.export(path, file_type=path.suffix[1:].lower())


def heights(groups, rows=None):
    rows = np.arange(len(groups.owners)) if rows is None else rows
    return np.ptp(groups.take(rows)[..., 2], axis=1).tolist()


def test_any_format_and_stray_files_give_the_same_set(tmp_path):
    names = ["ada/jump.OBJ", "ada/ada_sit.ply", "b o/jump.off", "b o/sit.glb", "b o/walk/2.obj", "b o/walk/10.obj"]
    for height, name in enumerate(names, 1):
        write_box(tmp_path / name, height)
    windows = tmp_path / names[0]
    windows.write_bytes(b"\xef\xbb\xbf" + windows.read_bytes().replace(b"\n", b"\r\n"))
    write_box(tmp_path / "loose.obj")
    for stray in ("ada/notes.txt", "ada/._jump.obj", "__MACOSX/ada/._jump.obj", ".git/x.obj", "textures/skin.png"):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_text("junk")
    groups = Groups(tmp_path)
    assert groups.identities == ["ada", "b o"]
    assert groups.names.tolist() == ["sit", "jump", "jump", "sit", "walk/2", "walk/10"]
    assert heights(groups) == [2, 1, 3, 4, 5, 6]


@pytest.mark.parametrize("odd", [["a/0.obj"], ["b/1.obj"], ["a/0.obj", "a/1.obj", "a/2.obj"]])
def test_the_mesh_of_another_topology_is_named_even_if_it_comes_first(tmp_path, odd):
    for name in (f"{identity}/{pose}.obj" for identity in "abc" for pose in range(3)):
        write_box(tmp_path / name)
    for name in odd:
        trimesh.creation.icosahedron().export(tmp_path / name)
    with pytest.raises(InputError) as error:
        Groups(tmp_path)
    assert str(error.value).startswith(f"{tmp_path / odd[0]} (12 vertices) does not have")


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (0, "no surface")])
def test_a_broken_mesh_is_named(tmp_path, value, cause):
    write_box(tmp_path / "a" / "fine.obj")
    write_npz(tmp_path / "b" / "broken.npz", vertices=np.full((8, 3), value), faces=BOX.faces)
    with pytest.raises(InputError, match=rf"broken\.npz .*{cause}"):
        Groups(tmp_path)


def test_files_are_parsed_once_and_again_when_they_change(tmp_path, monkeypatch):
    for name in ("a/0.ply", "a/1.ply", "b/0.ply"):
        write_box(tmp_path / name)
    before, read = Groups(tmp_path).digest, []
    monkeypatch.setattr(cache, "read_frames", lambda path, objs: read.append(path) or read_frames(path))
    assert (Groups(tmp_path).digest, read) == (before, [])
    write_box(tmp_path / "b/0.ply", 2)
    os.utime(tmp_path / "b/0.ply", (1, 1))
    changed = Groups(tmp_path)
    assert (heights(changed), read) == ([1, 1, 2], [tmp_path / "b/0.ply"])
    assert changed.digest != before


@pytest.mark.parametrize(
    "head",
    [
        "v 0 0 0\nv 2 0 0\nv 0 3e0 0",
        "\ufeffv 0 0 0 1 1 1\r\nvn 0 0 1\r\nv\t2  0 0 # tip\r\nv 0 3 0\r",
        "v 0 0 \\\n0\nv 2 0 0\nv 0 3 0",
        "  v 0 0 0\nv 2 0 0\nv 0 3 0",
        "v 0 0 0\nv 2 0 0\nv 0 3 0\nv 9 9 9",
    ],
)
def test_the_shortcut_for_repeated_faces_reads_what_the_parser_does(tmp_path, head):
    (first := tmp_path / "first.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (second := tmp_path / "second.obj").write_bytes(f"{head}\nf 1 2 3\n".encode())
    read_frames(first, objs := ObjReader())
    np.testing.assert_array_equal(read_frames(second, objs).vertices, read_frames(second).vertices)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("vertices.f32", lambda content: b"cut short"),
        ("vertices.f32", lambda content: content[:-24] + bytes(24)),
        ("faces.npy", lambda content: content[:-24] + bytes(24)),
        ("index.json", lambda content: re.sub(rb'("sizes": \[\s*)', rb"\g<1>1e1,", content)),
        ("index.json", lambda content: b"[]"),
    ],
)
def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch, file, damage):
    monkeypatch.setenv("DILO_CACHE", str(tmp_path / "cache"))
    data = write_worms(tmp_path / "data", identities=2, poses=3)

    def content():
        groups = Groups(data)
        return groups.take(np.arange(6)), groups.faces, groups.sizes

    before = content()
    for path in (tmp_path / "cache").glob(f"*/{file}"):
        path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_equal(content(), before)


def test_the_cache_notices_a_change_in_a_gltf_files_buffer(tmp_path):
    def write(identity, height, suffixes):
        (tmp_path / identity).mkdir(exist_ok=True)
        box = trimesh.Trimesh(BOX.vertices * (1, 1, height), BOX.faces, process=False)
        for name, content in box.export(file_type="gltf").items():
            if name.endswith(suffixes):
                (tmp_path / identity / name).write_bytes(content)
                os.utime(tmp_path / identity / name, (height, height))

    for identity in "ab":
        write(identity, 1, (".gltf", ".bin"))
    assert heights(Groups(tmp_path)) == [1, 1]
    write("b", 2, ".bin")
    assert heights(Groups(tmp_path)) == [1, 2]


def test_sizes_are_roots_of_areas():
    assert surface_sizes(np.stack([BOX.vertices, 2 * BOX.vertices]), BOX.faces) ** 2 == pytest.approx([6, 24])


@pytest.mark.parametrize("prefix", ["id", ""])
def test_smpl_npt_has_the_papers_split(tmp_path, prefix):
    for identity in (0, 2, 15, 16, 29):
        for pose in (199, 200, 599, 600):
            write_box(tmp_path / f"{prefix}{identity}_{pose}.obj", 1000 * identity + pose)
    groups = Groups(tmp_path)
    split = split_groups(groups, share=0.5)
    assert heights(groups, split.training) == [200, 599, 2200, 2599, 15200, 15599]
    assert (groups.identities_of(split.held_out), groups.up) == (["16", "29"], "y")


def test_smal_has_the_papers_split(tmp_path):
    for identity in (15, 16, 21, 40):
        for pose in (0, 399, 400):
            write_box(tmp_path / f"toy_{identity}_{pose}.ply", 1000 * identity + pose)
    groups = Groups(tmp_path)
    split = split_groups(groups)
    assert heights(groups, split.training) == [15000, 15399, 21000, 21399]
    assert groups.identities_of(split.held_out) == ["16", "40"]


def test_coma_counts_each_expression_once_at_its_strongest(tmp_path):
    subjects = [f"FaceTalk_17072{number}_00137_TA" for number in range(4)]
    for subject in subjects:
        for expression, peak in (("bareteeth", 3), ("eyebrow", 4)):
            for frame, height in enumerate((1, 2, peak, 1.5)):
                write_box(tmp_path / subject / expression / f"{expression}.{frame:06}.ply", height)
    groups = Groups(tmp_path)
    split = split_groups(groups)
    assert (heights(groups, split.training), groups.identities_of(split.held_out)) == ([3, 4, 3, 4], subjects[2:])
    assert groups.names[split.training].tolist() == ["bareteeth", "eyebrow"] * 2


def test_files_that_are_only_named_like_a_published_set_all_train(tmp_path):
    for name in ("0_0", "0_1", "1_0", "1_1"):
        write_box(tmp_path / f"{name}.obj")
    assert len(split_groups(Groups(tmp_path)).training) == 4


def test_a_share_of_identities_is_held_out_but_none_of_a_few(tmp_path):
    groups = Groups(write_worms(tmp_path, identities=9, poses=2))
    assert [len(split_groups(groups, share).held_out) for share in (0.1, 0.34)] == [0, 6]
    with pytest.raises(InputError, match="no identity 'eel'"):
        split_groups(groups, hold_out=["eel"])
    with pytest.raises(InputError, match="fewer than two identities"):
        split_groups(groups, 0.9)
