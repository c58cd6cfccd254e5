"""A bare skeleton onto a target's own bones, over a real socket."""

import numpy as np
import pytest

from blender_addon.shared.errors import TransferError
from blender_addon.shared.stick_figure import stick_figure
from tests.rigs import FIGURE, game_rig

SKIN = game_rig(FIGURE)


@pytest.fixture
def fields():
    parents, weights = np.array(FIGURE.parents), SKIN.weights.toarray()
    rest, faces, bones = stick_figure(parents, FIGURE.joints)
    elbow, raised = FIGURE.joints[FIGURE.bones.index("LeftForeArm")], np.array([(0, 0, 1), (0, 1, 0), (-1, 0, 0)])
    on_forearm = np.isin(bones, [FIGURE.bones.index(name) for name in ("LeftForeArm", "LeftHand")])
    strongest = weights.argsort(1)[:, -4:]
    sides = {
        "source": (FIGURE.bones, parents, FIGURE.joints, bones[:, None], np.ones((len(bones), 1))),
        "target": (list(SKIN.names), SKIN.parents, SKIN.joints, strongest, np.take_along_axis(weights, strongest, 1)),
    }
    keys = "names", "parents", "joints", "bones", "weights"
    return {f"{side}_skin_{key}": each for side in sides for key, each in zip(keys, sides[side], strict=True)} | {
        "source": np.stack([rest, np.where(on_forearm[:, None], (rest - elbow) @ raised + elbow, rest)]),
        "rest": rest,
        "source_faces": faces,
        "target": SKIN.vertices,
        "target_faces": SKIN.faces,
        "target_name": "Puppet",
    }


def test_the_own_view_gives_each_bones_motion_in_the_world(client, fields):
    job = client.send("bind", contacts=False, **fields)
    list(client.wait(job))
    reply = client.call("frames", job=job, vertices=fields["source"], view="own")
    assert (reply["done"], reply["matrices"].shape) == (2, (2, len(SKIN.names), 4, 4))
    np.testing.assert_allclose(reply["matrices"][0] - np.eye(4), 0, atol=0.01)
    wrist = reply["matrices"][1, SKIN.names.index("LeftHand")] @ (0.7, 0, 1.23, 1)
    np.testing.assert_allclose(wrist, (0.46, 0, 1.47, 1), atol=0.01)


def test_frames_that_are_sent_as_bones_give_what_their_vertices_do(client, fields):
    skin = {"bones": fields["source_skin_bones"], "weights": fields["source_skin_weights"]}
    matrices = np.tile(np.eye(4)[:3], (2, skin["bones"].max() + 1, 1, 1))
    matrices[1, :, 0, 3] = 0.5
    plain, skinned = client.send("bind", **fields), client.send("bind", **fields, **skin)
    wanted = client.call("frames", job=plain, vertices=fields["rest"] + matrices[:, :1, :, 3])
    reply = client.call("frames", job=skinned, matrices=matrices)
    for key in ("deformed", "root"):
        np.testing.assert_allclose(reply[key], wanted[key], atol=1e-4)
    for broken, cause in ((matrices[:, 1:], "of shape"), (matrices[:0], "of shape"), (matrices * np.nan, "NaN")):
        with pytest.raises(TransferError, match=cause):
            client.call("frames", job=skinned, matrices=broken)
    with pytest.raises(TransferError, match="'bones' from 0"):
        client.call("bind", **fields, **skin | {"bones": skin["bones"] - 1})


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("parents", lambda each: np.maximum(each, 0), "their own ancestors"),
        ("parents", lambda each: each[1:], "a parent"),
        ("joints", lambda each: each * np.nan, "finite"),
        ("bones", lambda each: each + 50, "outside"),
        ("weights", lambda each: -each, "weights of 0 or more"),
        ("weights", lambda each: each[1:], "both of shape"),
    ],
)
def test_a_broken_skin_is_refused_with_the_cause(client, fields, key, change, cause):
    with pytest.raises(TransferError, match=f"armature of Puppet.*{cause}"):
        client.call("bind", **fields | {f"target_skin_{key}": change(fields[f"target_skin_{key}"])})
