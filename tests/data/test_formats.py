"""Mesh files as other programs write them, whole and damaged."""

import struct

import numpy as np
import pytest
import trimesh

from dilo_backend.data.files import read_mesh
from dilo_backend.errors import InputError

# The last is unused, and repeats the first.
POINTS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0.5), (-2, 20, 3), (0, 0, 0)]
POLYGONS = [(0, 1, 4), (0, 1, 2, 3), (4, 3, 2, 1, 0), (2, 3, 4)]
TRIANGLES = [(0, 1, 4), (0, 1, 2), (0, 2, 3), (4, 3, 2), (4, 2, 1), (4, 1, 0), (2, 3, 4)]


def lines(rows, before="", after=""):
    return "".join(f"{before}{' '.join(map(str, row))}{after}\n" for row in rows)


def ply_header(encoding):
    return (
        f"ply\nformat {encoding} 1.0  \nMade by Zoë, with no keyword\n\nelement vertex 6\nproperty uchar red\n"
        "property float x\nproperty float32 y\nproperty double z\n"
        "element face 4\nproperty list uint8 int vertex_index\nproperty short flags\n"
        "element edge 1\nproperty int vertex1\nproperty int vertex2\nend_header\r\n"
    )


def binary_ply(encoding, order, newline=None):
    vertices = b"".join(struct.pack(f"{order}Bffd", 10, *point) for point in POINTS)
    faces = b"".join(struct.pack(f"{order}B{len(each)}ih", len(each), *each, 7) for each in POLYGONS)
    header = newline.join([*ply_header(encoding).splitlines(), ""]) if newline else ply_header(encoding)
    return header.encode("cp1252") + vertices + faces + struct.pack(f"{order}ii", 0, 5)


def solid(name, triangles):
    facets = (f"facet normal 0 0 1\nouter loop\n{lines(each, 'vertex ')}endloop\nendfacet\n" for each in triangles)
    return f"solid {name}\n{''.join(facets)}endsolid {name}\n"


COUNTED = [(len(each), *each) for each in POLYGONS]
SOUP = np.array(POINTS)[TRIANGLES,]
TEXTS = {
    "mesh.ply": ply_header("ascii") + lines(POINTS, "10 ") + "\n" + lines(COUNTED, after=" 7 ") + "0 5",
    "mesh.off": "COFF\n# by Zoë\n6 4 0\n\n" + lines(POINTS, after=" 9 9 9 9") + lines(COUNTED),
    "counts beside the keyword.off": "OFF 6 4 0\n" + lines(POINTS) + lines(COUNTED, after=" 255 0 0"),
    "no keyword.off": "6 4 0\n" + lines(POINTS) + lines(COUNTED),
    "padded text.stl": solid("a solid facet", SOUP) + "\n\x1a\0\0\nExported by Zoë\n",
    "mesh.obj": "o Zoë\nv 0 0 0\nv +1. 0 0 1 1 1\nv  1e0\t1 0\nv 0 1 \\\n.5\nv -2 2.E+1 3.0+e0\nv 0 0 0\np 6\nl 1 6\n"
    + lines((np.add(each, 1) for each in POLYGONS), "f ").strip(),
    "two solids.stl": solid("Zoë", SOUP[:3]) + solid("Al", SOUP[3:]).upper(),
}
SOUP_MESH = trimesh.Trimesh(SOUP.reshape(-1, 3), np.arange(SOUP.size // 3).reshape(-1, 3), process=False)
BINARIES = {
    "little.ply": binary_ply("binary_little_endian", "<"),
    "bare cr.ply": binary_ply("binary_little_endian", "<", "\r"),
    "big.ply": binary_ply("binary_big_endian", ">"),
    "starts as text does.stl": b"solid" + SOUP_MESH.export(file_type="stl")[5:],
    "padded.stl": SOUP_MESH.export(file_type="stl") + b"\r\n" + bytes(99),
    "soup.glb": SOUP_MESH.export(file_type="glb"),
}


def check_whole(path):
    mesh, soup = read_mesh(path), path.suffix.lower() in (".stl", ".glb")
    np.testing.assert_array_equal(mesh.vertices, SOUP_MESH.vertices if soup else POINTS)
    np.testing.assert_array_equal(mesh.faces, SOUP_MESH.faces if soup else TRIANGLES)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r\n"), ("mac-roman", "\r")]
)
@pytest.mark.parametrize("name", TEXTS)
def test_text_files_load_in_file_order_however_they_were_saved(tmp_path, name, encoding, newline):
    (path := tmp_path / f"é 猫 {name.upper()}").write_text(TEXTS[name], encoding, newline=newline)
    check_whole(path)


@pytest.mark.parametrize("name", BINARIES)
def test_binary_files_load_in_file_order(tmp_path, name):
    (tmp_path / name).write_bytes(BINARIES[name])
    check_whole(tmp_path / name)


@pytest.mark.parametrize("name", ["mesh.ply", "mesh.off", *(name for name in BINARIES if "padded" not in name)])
def test_a_file_that_states_its_length_is_refused_wherever_it_is_cut(tmp_path, name):
    content = BINARIES.get(name) or TEXTS[name].strip().encode()
    for length in range(len(content)):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"^.*{name} cannot be read as a mesh: .+$"):
            read_mesh(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2", "'f 1 2' is cut short"),
        ("cut.stl", TEXTS["two solids.stl"][:-30], "cut short"),
        ("cut in the second solid.stl", solid("a", SOUP) + "solid b\nfacet", "cut short"),
        ("commas.obj", "v 0,5 0 0", "0,5"),
        ("nan.obj", "v nan 0 0", "NaN"),
        ("zero.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 0 1 2", "outside its 3 vertices"),
        ("empty.obj", "", "no vertices"),
        ("draco.gltf", '{"extensionsRequired": ["KHR_draco_mesh_compression"]}', "compressed with KHR_draco"),
        ("empty.gltf", '{"asset": {"version": "2.0"}}', "no vertices"),
        *((f"page.{suffix}", "<html>Not found</html>", "cannot be read as") for suffix in ("ply", "gltf", "npz")),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(InputError, match=rf"^.*{name} .*{cause}.*$"):
        read_mesh(tmp_path / name)


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb"])
def test_a_point_cloud_loads_without_faces(tmp_path, suffix):
    trimesh.PointCloud(POINTS).export(path := tmp_path / f"cloud{suffix}")
    np.testing.assert_array_equal(read_mesh(path).vertices, POINTS)
    assert read_mesh(path).faces.shape == (0, 3)


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_triangle_strips_are_wound_one_way_and_restart_at_minus_one(tmp_path, encoding):
    header = f"ply\nformat {encoding} 1.0\nelement vertex 6\n" + lines("xyz", "property float ")
    header += "element tristrips 2\nproperty list int int vertex_indices\nend_header\n"
    rows = [(9, 0, 1, 3, 2, -1, 4, 3, 2, -1), (4, 0, 0, 1, 4)]
    body = np.array(POINTS, ">f4").tobytes() + np.concatenate(rows).astype(">i4").tobytes()
    (path := tmp_path / "strips.ply").write_bytes(
        header.encode() + (lines(POINTS + rows).encode() if encoding == "ascii" else body)
    )
    np.testing.assert_array_equal(read_mesh(path).faces, [(0, 1, 3), (1, 2, 3), (4, 3, 2), (0, 4, 1)])
