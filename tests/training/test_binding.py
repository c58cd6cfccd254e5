"""From rigged characters to a model with a skeleton, through the commands."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dilo_backend.data.skin import Skin
from dilo_backend.datasets.rigged.own_skeleton import own_skeleton
from dilo_backend.datasets.rigged.samples import Sampler
from dilo_backend.datasets.rigged.store import RiggedSet, read_rigged
from dilo_backend.errors import InputError
from dilo_backend.model.architecture import BindingSize
from dilo_backend.model.dilo import Kind
from dilo_backend.model.rigged.binding_network import WHOLE, BindingNetwork, View
from dilo_backend.model.rigged.bone_names import named_bones
from dilo_backend.model.rigged.canonical import canonical_character
from dilo_backend.model.rigged.skeleton import load_skeleton
from dilo_backend.model.storage import load_model
from dilo_backend.training.config import BindingConfig
from dilo_backend.training.rigged import binding
from dilo_backend.training.rigged.muon import orthogonalised
from scripts.benchmark.creatures import beast
from scripts.demo.puppet import puppet
from tests.commands import dilo

HUMANOID, FIGURE = load_skeleton("humanoid"), puppet(2)
SMALL = BindingConfig(BindingSize(width=32, layers=2, point_width=16, tokens=64), steps=60, clouds=8, rate=6e-3)
Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)


def skin_of(figure, turn=Y_UP):
    vertices, joints = ((each @ turn).astype(np.float32) for each in (figure.vertices, figure.joints))
    weights = figure.weights.astype(np.float32)
    return Skin(vertices, figure.faces, tuple(figure.bones), np.array(figure.parents), joints, weights)


def write_glb(path, skin):
    """Each vertex follows one bone."""
    bones, binds = skin.weights.argmax(1), np.tile(np.eye(4, dtype="f4"), (len(skin.names), 1, 1))
    binds[:, 3, :3] = -skin.joints
    first = np.eye(4)[0]
    arrays = [skin.vertices, np.outer(bones, first).astype("u2"), np.outer(bones * 0 + 1, first).astype("f4")]
    arrays += [skin.faces.astype("u4").reshape(-1, 1), binds.reshape(-1, 16)]
    kinds, codes = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}, {"float32": 5126, "uint16": 5123, "uint32": 5125}
    starts = np.cumsum([0, *(each.nbytes for each in arrays)]).tolist()
    nodes = [
        {
            "name": name,
            "translation": (skin.joints[bone] - (bone > 0) * skin.joints[skin.parents[bone]]).tolist(),
            "children": np.flatnonzero(skin.parents == bone).tolist(),
        }
        for bone, name in enumerate(skin.names)
    ]
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0, len(nodes)]}],
        "nodes": [*nodes, {"mesh": 0, "skin": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2}, "indices": 3}]}],
        "skins": [{"joints": list(range(len(nodes))), "inverseBindMatrices": 4}],
        "buffers": [{"byteLength": starts[-1]}],
        "bufferViews": [{"buffer": 0, "byteOffset": starts[at], "byteLength": arrays[at].nbytes} for at in range(5)],
        "accessors": [
            {
                "bufferView": at,
                "componentType": codes[each.dtype.name],
                "type": kinds[each.shape[1]],
                "count": len(each),
            }
            for at, each in enumerate(arrays)
        ],
    }
    text = json.dumps(tree).encode()
    chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", b"".join(each.tobytes() for each in arrays))]
    content = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks)
    path.write_bytes(b"glTF" + struct.pack("<II", 2, 12 + len(content)) + content)


@pytest.fixture(scope="module")
def rigged():
    return RiggedSet(HUMANOID, {"puppet": canonical_character(skin_of(FIGURE), HUMANOID, "puppet")}, {})


@pytest.mark.parametrize(
    "names",
    [
        "mixamorig:Hips mixamorig:LeftForeArm mixamorig:RightUpLeg mixamorig:LeftHandIndex1",
        "Bip01_Pelvis Bip01_L_Forearm Bip01_R_Thigh Bip01_L_Finger1",
        "pelvis lowerarm_l thigh_r index_01_l",
        "DEF-hips DEF-forearm.L DEF-thigh.R DEF-f_index.01.L",
        "J_Bip_C_Hips J_Bip_L_LowerArm J_Bip_R_UpperLeg J_Bip_L_Index1",
    ],
)
def test_the_usual_rigs_bone_names_are_known(names):
    found = named_bones(HUMANOID, names.split())
    wanted = ["Hips", "LeftLowerArm", "RightUpperLeg", "LeftIndexProximal"]
    assert [found[HUMANOID.index(name)] for name in wanted] == [0, 1, 2, 3]
    assert (found >= 0).sum() == 4


def test_a_character_is_stood_upright_and_gets_the_bones_that_it_lacks(rigged):
    character = rigged.characters["puppet"]
    np.testing.assert_allclose(character.vertices, FIGURE.vertices, atol=1e-5)
    np.testing.assert_allclose(character.weights.sum(1), 1, atol=1e-5)
    chest, upper, neck = (HUMANOID.index(name) for name in ("Chest", "UpperChest", "Neck"))
    assert not character.known[upper]
    assert character.joints[chest, 2] < character.joints[upper, 2] < character.joints[neck, 2]
    assert character.weights[:, upper].max() == 1


def test_a_rig_with_other_names_is_refused_by_its_missing_bones():
    skin = skin_of(FIGURE)
    with pytest.raises(InputError, match=r"ogre has no bone .* LeftUpperLeg, RightUpperLeg"):
        canonical_character(replace(skin, names=tuple(n.replace("UpLeg", "Ham") for n in skin.names)), HUMANOID, "ogre")


def test_a_skeleton_is_made_of_the_bones_that_rigs_share():
    dog, horse = (skin_of(beast(legs, 0.9, 0.2), Y_UP) for legs in (0.4, 0.7))
    docked = replace(horse, names=tuple(name.replace("Tail", "Stub") for name in horse.names))
    skeleton = own_skeleton([dog, docked])
    legs = {side + leg for side in ("Left", "Right") for leg in ("Front", "Hind")}
    assert set(skeleton.names) == {"Back", "Neck", "Head", *legs}
    assert {skeleton.names[bone] for bone in skeleton.limbs("leg")} == legs
    assert skeleton.joints[skeleton.index("Head"), 1] < 0 < skeleton.joints[skeleton.index("LeftHind"), 0]
    assert canonical_character(docked, skeleton, "horse").known.all()
    with pytest.raises(InputError, match="share too few bone names"):
        own_skeleton([dog, skin_of(FIGURE, Y_UP)])


def test_samples_labels_agree_with_their_points(rigged):
    torch.manual_seed(0)
    batch = Sampler(rigged)(WHOLE, 24, 512)
    upper, lower = HUMANOID.index("RightUpperArm"), HUMANOID.index("RightLowerArm")
    real = batch.flags[:, 0] > 0
    along = torch.nn.functional.normalize(batch.joints[:, lower] - batch.joints[:, upper], dim=1)
    torch.testing.assert_close(along[real], -batch.rotations[real, upper, :, 0], atol=1e-3, rtol=0)
    to_joints = torch.cdist(batch.points, batch.joints)
    assert to_joints.gather(2, batch.bones[..., :1].clamp_max(51))[real].median() < 0.4 * to_joints.median()


def test_making_samples_reads_nothing_back_and_makes_nothing_on_the_host(rigged):
    """So a GPU never waits for it. Tensors of the meta device have no values to read."""
    sampler, on_host = Sampler(rigged).to("meta"), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            on_host.extend([operation] * (isinstance(result, torch.Tensor) and result.is_cpu and result.ndim > 0))
            return result

    with Watch():
        for view in View:
            batch = sampler(view, 2, view.points(SMALL.size))
            assert batch.points.shape == (2, view.points(SMALL.size), 3)
    assert not on_host


def test_orthogonalised_matrices_have_singular_values_near_one():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalised(torch.randn(3, 96, 32) * torch.linspace(0.2, 5, 32)))
    assert values.min() > 0.6
    assert values.max() < 1.25


def test_a_stopped_run_goes_on_and_its_network_learns(rigged, tmp_path, monkeypatch):
    def loss(network):
        torch.manual_seed(9)
        return float(binding.binding_losses(network, Sampler(rigged)(WHOLE, 16, 512), WHOLE, False)[:2].sum())

    checkpoint, save, saves = tmp_path / "binding.safetensors", binding._save, []

    def saving_then_stopping(path, header, *state):
        save(path, header, *state)
        saves.append(header["clock"]["steps"])
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(binding, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(binding, "_save", saving_then_stopping)
    with pytest.raises(KeyboardInterrupt):
        binding.train_binding(rigged, SMALL, 0, checkpoint)
    with pytest.raises(InputError, match="other characters or settings"):
        binding.train_binding(rigged, replace(SMALL, steps=80), 0, checkpoint)
    trained = binding.train_binding(rigged, SMALL, 0, checkpoint).cpu()
    assert saves == [20, 40, 60]
    assert loss(trained) < 0.8 * loss(BindingNetwork(HUMANOID, SMALL.size).requires_grad_(False))


def test_a_network_starts_from_the_shipped_one_but_for_the_bones_that_differ(rigged, body_model):
    shipped, config = body_model.rigging.network, BindingConfig(body_model.rigging.network.size)
    network = binding._first_network(load_skeleton("quadruped"), config)
    torch.testing.assert_close(network.blocks.state_dict(), shipped.blocks.cpu().state_dict())
    assert len(network.bones) == len(load_skeleton("quadruped")) != len(shipped.bones)
    with pytest.raises(InputError, match="face has no binding network"):
        binding.train_binding(rigged, replace(config, start="face"), 0)


def test_the_commands_make_a_model_with_a_skeleton_from_rigged_files(tmp_path):
    (folder := tmp_path / "cast").mkdir()
    for name, girth in (("thin", 0.8), ("stout", 1.3), ("spare-one", 1)):
        write_glb(folder / f"{name}.glb", skin_of(FIGURE, np.diag([1, girth, 1]) @ Y_UP))
    dilo("dataset", "-o", tmp_path / "set", "--rigged", folder, "--leave-out", "spare", "--identities", 6, "--poses", 6)
    assert set(read_rigged(tmp_path / "set").characters) == {"thin", "stout"}
    settings = "[binding]\nsteps = 20\nclouds = 4\n[binding.size]\nwidth = 32\nlayers = 2\ntokens = 64\n"
    (config := tmp_path / "small.toml").write_text(settings)
    output = tmp_path / "cast.safetensors"
    dilo("train", tmp_path / "set", "-o", output, "--config", config, "--epochs", 2, "--vertices", 256)
    model = load_model(output)
    assert (model.kind, model.rigging.skeleton.names) == (Kind.RIGGED, HUMANOID.names)
    assert model.rigging.mannequin.weights.shape == (model.size.vertices, len(HUMANOID))
    assert not (tmp_path / "cast.training" / "binding.safetensors").exists()
