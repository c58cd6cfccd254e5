import subprocess
import sys

import numpy as np
import pytest
import trimesh

from dilo_backend.data.files import read_clip, write_clip
from dilo_backend.model.storage import load_model
from scripts.demo.walk import CLIP
from tests.commands import refusal
from tests.worms import FACES, random_poses, worm, write_worms


def dilo(*words):
    return subprocess.run([sys.executable, "-m", "dilo_backend", *map(str, words)], capture_output=True, text=True)


def test_transfer_writes_what_the_python_function_returns(tmp_path, still, walked):
    target, output = tmp_path / "my [puppet] é.ply", tmp_path / "new" / "result.npz"
    trimesh.Trimesh(still.vertices, still.faces, process=False).export(target)
    done = dilo("transfer", CLIP, target, "-o", output)
    assert done.returncode == 0, done.stderr
    assert "Wrote 28 frames" in done.stdout
    with np.load(output) as result:
        np.testing.assert_allclose(result["vertices"], walked.vertices, atol=1e-4)
        np.testing.assert_array_equal(result["faces"], still.faces)


def test_a_model_from_train_transfers_a_folder_of_meshes_to_a_folder(tmp_path):
    data, model = write_worms(tmp_path / "data", identities=8, poses=16), tmp_path / "worm.safetensors"
    trained = dilo("train", data, "-o", model, "--epochs", 10, "--encoder-epochs", 10, "--vertices", 128)
    assert trained.returncode == 0, trained.stderr
    assert "Stage 1" in trained.stderr and "Stage 2" in trained.stderr
    assert "leaked" not in trained.stderr
    assert load_model(model).size.vertices == 128

    poses = random_poses(4, np.random.default_rng(3))
    write_clip(tmp_path / "source", worm((1, 1, 0.2), poses[1:]), FACES)
    write_clip(tmp_path / "target.npz", worm((1.2, 0.8, 0.25), poses[:1]), FACES)
    done = dilo("transfer", tmp_path / "source", tmp_path / "target.npz", "-o", tmp_path / "result", "--model", model)
    assert "model 'worm'" in done.stdout, done.stderr
    assert read_clip(tmp_path / "result").vertices.shape == (3, FACES.max() + 1, 3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["transfer", "nowhere.npz", CLIP, "-o", "{out}.npz"], "nowhere.npz does not exist"),
        (["transfer", CLIP, CLIP, "-o", "{out}.npz"], "has 28 frames, where one still mesh is needed"),
        (["transfer", "{mesh}", CLIP, "-o", "{mesh}"], "is one of the inputs"),
        (["transfer", CLIP, "{mesh}", "-o", "{mesh}/out.npz"], "among the meshes"),
        (["transfer", CLIP, CLIP, "-o", "{out}.obj"], "an .npz or as a folder"),
        (["transfer", CLIP, "{mesh}", "-o", "{out}.npz", "--landmark", "3"], "two vertex numbers"),
        (["transfer", CLIP, "{mesh}", "-o", "{out}.npz", "--landmark", "3:8"], "landmarks outside its vertices 0 to 7"),
        (["train", "nowhere", "-o", "{out}.safetensors"], "nowhere is not a folder"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(tmp_path, words, cause):
    trimesh.creation.box().export(mesh := tmp_path / "box.ply")
    assert cause in refusal(*(str(word).format(out=tmp_path / "out", mesh=mesh) for word in words))
    assert list(tmp_path.iterdir()) == [mesh]
