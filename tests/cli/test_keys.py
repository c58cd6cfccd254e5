import numpy as np
import pytest

from dilo_backend.data.keys import Key, KeySet, read_keys, write_keys
from dilo_backend.data.mesh import Mesh
from dilo_backend.errors import InputError
from scripts.benchmark.heads import person
from tests.cli.test_commands import dilo

TRIANGLE = Mesh(np.eye(3), np.array([[0, 1, 2]]))


def own_key(head, name, **settings):
    return Key(head.vertices + head.actions[name], **settings)


@pytest.mark.anny
def test_keys_go_onto_two_targets_with_their_settings_and_overwrite_nothing(tmp_path):
    actor, ann, bo = map(person, range(3))
    keys = {"open": own_key(actor, "jawOpen", range=(-1, 2), muted=True), "kiss": own_key(actor, "mouthPucker")}
    write_keys(tmp_path / "actor.npz", KeySet(actor.mesh, keys))
    write_keys(tmp_path / "ann", KeySet(ann.mesh, {"kiss": own_key(ann, "cheekPuff")}))
    np.savez(tmp_path / "bo.npz", vertices=bo.vertices, faces=bo.faces)
    done = dilo("keys", *(tmp_path / each for each in ("actor.npz", "ann", "bo.npz")), "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "1 skipped" in done.stdout
    on_ann, on_bo = (read_keys(tmp_path / "out" / each).keys for each in ("ann.npz", "bo.npz"))
    np.testing.assert_array_equal(on_ann["kiss"].vertices, own_key(ann, "cheekPuff").vertices)
    assert bo.error("mouthPucker", on_bo["kiss"].vertices) < 0.3
    assert (on_bo["open"].range, on_bo["open"].muted) == ((-1, 2), True)


@pytest.mark.anny
def test_expressions_writes_the_chosen_keys_as_meshes(tmp_path):
    np.savez(tmp_path / "head.npz", vertices=person(1).vertices, faces=person(1).faces)
    done = dilo("expressions", tmp_path / "head.npz", "--key", "jawOpen", "-o", tmp_path / "keys")
    assert done.returncode == 0, done.stderr
    assert sorted(each.name for each in (tmp_path / "keys").iterdir()) == ["jawOpen.obj", "neutral.obj"]
    assert person(1).error("jawOpen", read_keys(tmp_path / "keys").keys["jawOpen"].vertices) < 0.3


@pytest.mark.parametrize("place", ["keys.npz", "folder"])
def test_any_name_comes_back_from_a_file(tmp_path, place):
    names = ["../up", 'a "b" \\ é 100%', "Neutral", ".hidden", "smile.L"]
    write_keys(tmp_path / place, KeySet(TRIANGLE, {name: Key(np.eye(3) * at) for at, name in enumerate(names)}))
    assert {name: key.vertices[0, 0] for name, key in read_keys(tmp_path / place).keys.items()} == {
        name: at for at, name in enumerate(names)
    }


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"names": ["a", "b"]}, "needs 'rest'"),
        ({"names": ["a", "a"], "rest": np.eye(3)}, "a different name"),
        ({"names": ["a", "b"], "rest": np.eye(3), "ranges": [0, 1]}, "two numbers in 'ranges'"),
    ],
)
def test_a_faulty_set_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "keys.npz", vertices=np.zeros((2, 3, 3)), faces=TRIANGLE.faces, **arrays)
    with pytest.raises(InputError, match=message):
        read_keys(tmp_path / "keys.npz")
