"""glTF files read as a viewer shows them."""

import json
import struct
from base64 import b64encode
from urllib.parse import quote

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dilo_backend.data.files import read_mesh
from dilo_backend.data.formats.gltf import read_gltf_skin
from dilo_backend.errors import InputError

POINTS = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, -0.5)], "f4")
FACES = np.array([(0, 1, 2), (1, 3, 2)], "u2")
COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]


class Builder:
    def __init__(self, folder):
        self.folder, self.content = folder, b""
        self.tree = {"asset": {"version": "2.0"}, "bufferViews": [], "accessors": [], "meshes": []}

    def add(self, kind, fields):
        self.tree[kind].append(fields)
        return len(self.tree[kind]) - 1

    def view(self, array, **more):
        fields = {"buffer": 0, "byteOffset": len(self.content), "byteLength": array.nbytes, **more}
        self.content += array.tobytes() + bytes(-array.nbytes % 4)
        return {"bufferView": self.add("bufferViews", fields), "componentType": COMPONENTS[array.dtype.name]}

    def accessor(self, array, **more):
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}[array[0].size]
        return self.add("accessors", self.view(array) | {"type": kind, "count": len(array)} | more)

    def sparse(self, indices, values):
        return {"count": len(indices), "indices": self.view(np.array(indices, "u1")), "values": self.view(values)}

    def primitive(self, position=None, corners=FACES, attributes=(), **more):
        attributes = {"POSITION": self.accessor(POINTS) if position is None else position, **dict(attributes)}
        return {"attributes": attributes, "indices": self.accessor(corners.ravel()), **more}

    def mesh(self, *primitives, **more):
        return self.add("meshes", {"primitives": list(primitives) or [self.primitive()], **more})

    def save(self, *nodes, name="mesh.gltf", encoding="utf-8", embed=False, **more):
        path, buffer = self.folder / name, {"byteLength": len(self.content)}
        tree = self.tree | {"nodes": nodes or [{"mesh": 0}], "buffers": [buffer]} | more
        if path.suffix != ".gltf":
            text = json.dumps(tree).encode()
            text += b" " * (-len(text) % 4)
            chunks = ((b"JSON", text), (b"BIN\0", self.content))
            body = b"".join(struct.pack("<I4s", len(each), kind) + each for kind, each in chunks)
            path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)
            return path
        path.with_suffix(".bin").write_bytes(self.content)
        embedded = f"data:application/octet-stream;base64,{b64encode(self.content).decode()}"
        buffer["uri"] = embedded if embed else quote(path.with_suffix(".bin").name)
        path.write_text(json.dumps(tree), encoding)
        return path


@pytest.fixture
def gltf(tmp_path):
    return Builder(tmp_path)


@pytest.mark.parametrize(
    "how", [{"name": "my hero é 100%.gltf"}, {"encoding": "utf-8-sig"}, {"embed": True}, {"name": "hero.vrm"}], ids=str
)
def test_a_file_loads_however_it_was_named_and_packed(gltf, how):
    gltf.mesh()
    mesh = read_mesh(gltf.save(**how))
    assert_array_equal(mesh.vertices, POINTS)
    assert_array_equal(mesh.faces, FACES)


def test_sparse_values_replace_those_of_the_buffer(gltf):
    stale = POINTS * [[1], [5], [1], [7]]
    gltf.mesh(gltf.primitive(gltf.accessor(stale.astype("f4"), sparse=gltf.sparse([1, 3], POINTS[[1, 3]]))))
    assert_array_equal(read_mesh(gltf.save()).vertices, POINTS)


@pytest.mark.parametrize(("kind", "normalized"), [("i2", True), ("i1", True), ("i2", False)])
def test_quantised_positions_with_a_stride_are_scaled_back(gltf, kind, normalized):
    top = np.iinfo(kind).max
    padded = np.pad((POINTS * top).round().astype(kind), ((0, 0), (0, 1)))
    fields = gltf.view(padded, byteStride=padded[0].nbytes) | {"type": "VEC3", "count": 4, "normalized": normalized}
    gltf.mesh(gltf.primitive(gltf.add("accessors", fields)))
    path = gltf.save({"mesh": 0, "scale": [1 if normalized else 1 / top] * 3})
    assert_allclose(read_mesh(path).vertices, POINTS, atol=1 / top)


@pytest.mark.parametrize(("node", "weight"), [({}, 0.5), ({"weights": [2]}, 2)])
def test_default_morph_weights_apply_and_a_nodes_come_first(gltf, node, weight):
    offset = {"type": "VEC3", "count": 4, "componentType": 5126, "sparse": gltf.sparse([2], np.ones((1, 3), "f4"))}
    gltf.mesh(gltf.primitive(targets=[{"POSITION": gltf.add("accessors", offset)}]), weights=[0.5])
    assert_allclose(read_mesh(gltf.save({"mesh": 0} | node)).vertices - POINTS, np.outer([0, 0, weight, 0], [1, 1, 1]))


def test_parts_keep_the_files_order_and_only_the_default_scene_counts(gltf):
    nodes = [{"mesh": gltf.mesh(), "name": "zyxwvutsrqpo"[at], "translation": [at, 0, 0]} for at in range(12)]
    nodes[10]["extensions"] = {"KHR_node_visibility": {"visible": False}}
    mesh = read_mesh(gltf.save(*nodes, scene=1, scenes=[{"nodes": [11]}, {"nodes": [*range(11)]}]))
    assert mesh.vertices[::4, 0].tolist() == [*range(10)]
    assert_array_equal(mesh.faces[-2:], FACES + 36)


def test_transforms_nest_and_a_mirrored_part_still_faces_outwards(gltf):
    mirror = np.diag([-1, 1, 1, 1.0])
    mirror[0, 3] = 3
    parent = {"children": [0], "rotation": QUARTER_TURN}
    mesh = read_mesh(gltf.save({"mesh": gltf.mesh(), "matrix": mirror.T.ravel().tolist()}, parent))
    assert_allclose(mesh.vertices, np.stack([-POINTS[:, 1], 3 - POINTS[:, 0], POINTS[:, 2]], 1), atol=1e-6)
    assert np.cross(*np.diff(mesh.vertices[mesh.faces[0]], axis=0))[2] > 0


def test_instances_are_copies(gltf):
    shifts = {"TRANSLATION": gltf.accessor(np.array([(0, 0, 0), (5, 0, 0)], "f4"))}
    path = gltf.save({"mesh": gltf.mesh(), "extensions": {"EXT_mesh_gpu_instancing": {"attributes": shifts}}})
    assert_array_equal(read_mesh(path).vertices, np.vstack([POINTS, np.add(POINTS, (5, 0, 0))]))


def test_primitives_that_share_positions_share_vertices_in_any_mode(gltf):
    position, corners = gltf.accessor(POINTS), np.arange(4, dtype="u1")
    gltf.mesh(*(gltf.primitive(position, corners, mode=mode) for mode in (5, 6, 1)))
    mesh = read_mesh(gltf.save())
    assert_array_equal(mesh.vertices, POINTS)
    assert_array_equal(mesh.faces, [*FACES, (0, 1, 2), (0, 2, 3)])


def test_a_skin_has_its_bones_in_order_and_its_meshes_where_they_show(gltf):
    joints = gltf.accessor(np.array([(1, 0, 0, 0), (0, 0, 0, 0), (0, 1, 0, 0), (1, 0, 0, 0)], "u1"))
    shares = np.array([(255, 0, 0, 0), (255, 0, 0, 0), (51, 204, 0, 0), (0, 0, 0, 0)], "u1")
    attributes = {"JOINTS_0": joints, "WEIGHTS_0": gltf.accessor(shares, normalized=True)}
    binds = np.array([np.eye(4)] * 2, "f4")
    binds[0, 3, 0] = -1
    path = gltf.save(
        {"name": "Hand", "translation": [1, 0, 0], "rotation": QUARTER_TURN, "children": [3]},
        {"name": "Arm", "translation": [0, 0, 2], "children": [0]},
        {"mesh": gltf.mesh(gltf.primitive(attributes=attributes)), "skin": 0, "scale": [9, 9, 9]},
        {"name": "Sword", "mesh": gltf.mesh()},
        skins=[{"joints": [0, 1], "inverseBindMatrices": gltf.accessor(binds)}],
    )
    skin = read_gltf_skin(path)
    assert (skin.names, skin.parents.tolist()) == (("Arm", "Hand"), [-1, 0])
    assert_allclose(skin.joints, [(0, 0, 2), (1, 0, 2)])
    assert_allclose(skin.weights.toarray(), [(1, 0), (0, 1), (0.8, 0.2), (1, 0), *[(0, 1)] * 4])
    assert_allclose(
        skin.vertices[[0, 1, 2, 3, 5]], [(0, 0, 2), (1, 0, 2), (0, 0.6, 2), (1, 1, 1.5), (1, 1, 2)], atol=1e-6
    )
    assert_array_equal(read_mesh(path).vertices, skin.vertices)


def test_faults_are_named(gltf):
    gltf.mesh()
    with pytest.raises(InputError, match=r"mesh\.gltf has no skin"):
        read_gltf_skin(gltf.save())
    with pytest.raises(InputError, match="own ancestors"):
        read_mesh(gltf.save({"mesh": 0, "children": [0]}))
    with pytest.raises(InputError, match=r"glTF 1\.0"):
        read_mesh(gltf.save(asset={"version": "1.0"}))
    path = gltf.save()
    path.with_suffix(".bin").write_bytes(gltf.content[:-4])
    with pytest.raises(InputError, match="buffer is cut short"):
        read_mesh(path)
    path.with_suffix(".bin").unlink()
    with pytest.raises(InputError, match=r"mesh\.bin is missing"):
        read_mesh(path)
