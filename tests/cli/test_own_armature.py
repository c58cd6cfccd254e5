"""Motion capture onto a rigged glTF file's own bones, from the command line."""

import socket

import numpy as np

from dilo_backend.cli import transfer
from tests.commands import dilo, refusal
from tests.data.test_gltf import Builder
from tests.rigs import FIGURE, POSES, miss, write_bvh


def write_gltf(folder):
    gltf, parents = Builder(folder), np.array(FIGURE.parents)
    bones, binds = np.zeros((len(FIGURE.vertices), 4), "u1"), np.tile(np.eye(4, dtype="f4"), (len(parents), 1, 1))
    bones[:, 0], binds[:, 3, :3] = FIGURE.weights.argmax(1), -FIGURE.joints
    skin = {"JOINTS_0": gltf.accessor(bones), "WEIGHTS_0": gltf.accessor(np.eye(4, dtype="f4")[bones[:, 1]])}
    gltf.mesh(gltf.primitive(gltf.accessor(FIGURE.vertices.astype("f4")), FIGURE.faces.astype("u2"), skin))
    offsets = FIGURE.joints - FIGURE.joints[parents] * (parents[:, None] >= 0)
    nodes = [
        {"name": name, "translation": offsets[bone].tolist(), "children": np.flatnonzero(parents == bone).tolist()}
        for bone, name in enumerate(FIGURE.bones)
    ]
    skins = [{"joints": list(range(len(nodes))), "inverseBindMatrices": gltf.accessor(binds)}]
    return gltf.save(*nodes, {"mesh": 0, "skin": 0}, name="puppet.glb", skins=skins)


def test_a_running_backend_does_the_work_and_gives_the_same_archive(tmp_path, backend_address, monkeypatch):
    source, target = write_bvh(tmp_path / "take.bvh", FIGURE, POSES, [(0, 0, 1)] * len(POSES)), write_gltf(tmp_path)
    dilo("transfer", source, target, "-o", tmp_path / "alone.npz", "--own-armature")
    monkeypatch.setenv("DILO_ADDRESS", backend_address)
    monkeypatch.setattr(transfer, "transfer_clip", None)
    dilo("transfer", source, target, "-o", tmp_path / "served.npz", "--own-armature")
    with np.load(tmp_path / "alone.npz") as alone, np.load(tmp_path / "served.npz") as served:
        assert (sorted(served), list(served["names"])) == (sorted(alone), list(alone["names"]))
        for key in set(alone) - {"names"}:
            np.testing.assert_allclose(served[key], alone[key], atol=1e-4)
    assert "No bones move" in refusal(
        "transfer", source, target, "-o", tmp_path / "out.npz", "--armature", "--strength", 2
    )


def test_the_command_works_alone_where_no_backend_answers(tmp_path, monkeypatch):
    source, target = write_bvh(tmp_path / "take.bvh", FIGURE, POSES, [(0, 0, 1)] * len(POSES)), write_gltf(tmp_path)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DILO_ADDRESS", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
        assert "Wrote 4 frames" in dilo("transfer", source, target, "-o", tmp_path / "out.npz")


def test_the_archive_has_the_targets_own_bones_and_their_matrices(tmp_path):
    source, target = write_bvh(tmp_path / "take.bvh", FIGURE, POSES, [(0, 0, 1)] * len(POSES)), write_gltf(tmp_path)
    words = "transfer", source, target, "-o", tmp_path / "out.npz", "--own-armature"
    dilo(*words, "--no-contacts")
    with np.load(tmp_path / "out.npz") as result:
        assert sorted(result["names"]) == sorted(FIGURE.bones)
        points = np.pad(FIGURE.vertices, ((0, 0), (0, 1)), constant_values=1)
        vertices = np.einsum("vj,tjab,vb->tva", result["weights"], result["matrices"], points)[..., :3]
        np.testing.assert_allclose(vertices, result["vertices"], atol=1e-5)
    assert miss(vertices, FIGURE.posed(POSES)) < 0.003
    assert "either --armature or --own-armature" in refusal(*words, "--armature")
    assert "has no action 'Walk'" in refusal(*words, "--action", "Walk")
