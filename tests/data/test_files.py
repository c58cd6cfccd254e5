import numpy as np
import pytest
import trimesh

from dilo_backend.data.files import mesh_files, read_clip, read_mesh, write_clip
from dilo_backend.errors import InputError

# The second vertex is unused and the last repeats the first: loaders like to drop both.
VERTICES = np.array([(0, 0, 0), (9, 9, 9), (1, 0, 0), (1, 1, 0), (0, 1, 0.5), (0, 0, 0)], np.float32)
FACES = np.array([(3, 4, 5), (0, 2, 3)])
OBJ = """v 0 0 0
v 9 9 9
v 1 0 0 0.5 0.5 0.5
v 1e0 +1 0
v 0 1 .5
v 0 0 0
vt 0 0
vt 1 1
usemtl b
f 4/1 5/2 -1/1 # é
usemtl a
f 1/2  3/1 4/2"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n")], ids=lambda each: repr(each)
)
def test_obj_keeps_its_vertices_across_materials_and_uv_seams(tmp_path, encoding, newline):
    (tmp_path / "mesh.OBJ").write_text(OBJ, encoding, newline=newline)
    mesh = read_mesh(tmp_path / "mesh.OBJ")
    np.testing.assert_array_equal(mesh.vertices, VERTICES)
    np.testing.assert_array_equal(mesh.faces, FACES)


@pytest.mark.parametrize("suffix", [".ply", ".OFF", ".GLB"])
def test_other_formats_keep_vertex_order_and_count(tmp_path, suffix):
    path = tmp_path / f"mesh{suffix}"
    trimesh.Trimesh(VERTICES, FACES, process=False).export(path, suffix[1:].lower())
    np.testing.assert_array_equal(read_mesh(path).vertices, VERTICES)


@pytest.mark.parametrize("name", ["clip.npz", "frames"])
def test_a_written_clip_reads_back_exactly(tmp_path, name):
    frames = np.random.default_rng(0).normal(size=(12, *VERTICES.shape)).astype(np.float32)
    write_clip(tmp_path / name, frames, FACES)
    clip = read_clip(tmp_path / name)
    np.testing.assert_array_equal(clip.vertices, frames)
    np.testing.assert_array_equal(clip.faces, FACES)


def test_numbered_meshes_are_read_in_numeric_order(tmp_path):
    for number in (10, 2, 1):
        trimesh.Trimesh(VERTICES + number, FACES, process=False).export(tmp_path / f"pose_{number}.ply")
    (tmp_path / "._pose_1.ply").write_bytes(b"left by a Mac")
    (tmp_path / "Thumbs.db").write_bytes(b"left by Windows")
    (tmp_path / "backup.obj").mkdir()
    assert read_clip(tmp_path).vertices[:, 0, 0].tolist() == [1, 2, 10]


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        *((pattern, -11) for pattern in ("pose_{:05}", "pose{:04}", "pose-{}", "{}", "take-2.{}", "v2 {} final")),
        *((pattern, 1) for pattern in ("pose-{}", "take2-{:03}", "pose - {}")),
        ("pose_-{}", 0),
        ("pose_{}", -30),
    ],
)
def test_a_hyphen_is_a_sign_only_where_it_is_no_separator(tmp_path, pattern, first):
    files = [tmp_path / f"{pattern.format(number)}.obj" for number in range(first, first + 23)]
    for file in files:
        file.touch()
    assert mesh_files(tmp_path) == files


def test_a_frame_of_another_topology_is_named(tmp_path):
    (tmp_path / "1.obj").write_text(OBJ, "utf-8")
    trimesh.creation.box().export(tmp_path / "2.obj")
    with pytest.raises(InputError, match=r"2\.obj \(8 vertices\) does not have the vertices"):
        read_clip(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"faces": FACES}, "no 'vertices' array"),
        ({"vertices": VERTICES * np.nan, "faces": FACES}, "NaN"),
        ({"vertices": VERTICES, "faces": FACES + 1}, "outside its 6 vertices"),
        ({"vertices": VERTICES[:, :2], "faces": FACES}, "shape"),
        ({"vertices": VERTICES, "faces": FACES, "rest": VERTICES[:4]}, "4 at rest"),
        ({"vertices": VERTICES, "faces": FACES, "format_version": 2}, "newer release"),
        ({"vertices": VERTICES, "format_version": "one"}, "cannot be read as an .npz"),
        ({"vertices": VERTICES[:0]}, "no vertices"),
        ({"vertices": VERTICES.astype(float) * 1e300}, "scale it"),
        ({"vertices": VERTICES * 1e-30}, "scale it"),
        ({"vertices": VERTICES.astype(str)}, "needs numbers"),
        ({"vertices": np.array([{}]), "faces": FACES}, "allow_pickle=False"),
    ],
)
def test_bad_archives_name_the_file_and_the_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=rf"bad\.npz.*{cause}"):
        read_clip(tmp_path / "bad.npz")


def test_a_folder_with_files_in_it_is_never_written_into(tmp_path):
    (tmp_path / "frame_0001.obj").write_text("mine")
    with pytest.raises(OSError, match="not an empty folder"):
        write_clip(tmp_path, VERTICES[None], FACES)
    assert (tmp_path / "frame_0001.obj").read_text() == "mine"
