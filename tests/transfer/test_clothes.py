"""Layers, skirts and capes, on a body that wears all three."""

import numpy as np
import pytest

from dilo_backend.data.mesh import Clip
from dilo_backend.geometry.bones.skinning import weight_matrix
from dilo_backend.geometry.fields import closest, lengths
from scripts.benchmark.clothes import joined, outfits
from scripts.benchmark.layers import stretch, uncovered
from scripts.demo.puppet import puppet
from tests.transfer.test_details import posed

STRIDE = {"LeftUpLeg": (-35, 0, 0), "LeftFoot": (30, 0, 0), "RightUpLeg": (25, 0, 0), "RightFoot": (-25, 0, 0)}
SEATED = {"LeftUpLeg": (-80, 0, 0), "RightUpLeg": (-80, 0, 0), "LeftLeg": (80, 0, 0), "RightLeg": (80, 0, 0)}
KICK = {"LeftUpLeg": (40, 0, 0), "LeftLeg": (40, 0, 0)}
ARMS_UP = {"LeftArm": (0, -40, 0), "RightArm": (0, -40, 0)}


@pytest.fixture(scope="module")
def worn(walker, moved):
    """The result, and a function that gives some of its pieces as a mesh with its frames."""
    body, source = walker.poses()[0], puppet()
    garments = outfits(body)
    pieces = {"body": body, "boots": garments["suit"][2], "gown": garments["gown"][0], "cape": garments["cape"][0]}
    poses = posed(source, STRIDE, SEATED, KICK, ARMS_UP)
    poses[..., 2] -= poses[..., 2].min(1, keepdims=True)
    result = moved(Clip(poses, source.faces, source.vertices), joined(*pieces.values()))
    ends = np.cumsum([len(each.vertices) for each in pieces.values()])
    frames = dict(zip(pieces, np.split(result.vertices, ends, 1), strict=False))
    return result, lambda *names: (joined(*map(pieces.get, names)), np.hstack([frames[name] for name in names]))


def test_feet_keep_their_place_in_their_boots(worn):
    (body, skin), (boots, leather) = worn[1]("body"), worn[1]("boots")
    gaps, under = closest(boots.vertices, body.vertices)
    assert np.abs(lengths(leather - skin[:, under]) - gaps).max() < 0.004


def test_legs_stay_under_a_gown_that_does_not_split_between_them(worn):
    assert max(uncovered(*worn[1]("body", "gown"))) < 0.005
    assert stretch(*worn[1]("gown")) < 3


def test_a_hem_does_not_lift_the_feet_off_the_floor(worn):
    assert worn[1]("boots")[1][..., 2].min(1) == pytest.approx(worn[1]("boots")[0].vertices[:, 2].min(), abs=0.01)


def test_a_cape_follows_the_back_and_only_a_leg_that_meets_it_moves_it(worn):
    (body, skin), (cape, cloth) = worn[1]("body"), worn[1]("cape")
    _, seated, kicking, reaching = cloth - cloth[:, :1] + cape.vertices[0]
    is_low = cape.vertices[:, 2] < 0.7
    for still in (seated, reaching):
        assert lengths(still - cape.vertices)[is_low].max() < 0.12
    assert (kicking - cape.vertices)[is_low, 1].min() > 0.1
    # The back of the knee is in front of the cape at its own height.
    knee = skin[2, closest(np.array([[0.15, 0.1, 0.55]]), body.vertices)[1][0]]
    assert cloth[2, closest(knee[None, ::2], cloth[2, :, ::2])[1][0], 1] > knee[1]


def test_an_armature_has_the_capes_bone_and_moves_it_as_shape_keys_do(worn):
    result, armature = worn[0], worn[0].armature
    cape, (turns, root) = armature.names.index("Cape"), armature.poses(result)
    assert armature.names[armature.parents[cape]] == "Hips"
    own = weight_matrix(armature.bones, armature.weights, len(armature.names)).toarray()[:, cape] > 0.999
    joint = root + turns[:, 0] @ (armature.joints[cape] - armature.joints[0])
    skinned = joint[:, None] + (result.target.vertices[own] - armature.joints[cape]) @ turns[:, cape].mT
    assert own.sum() > 100
    np.testing.assert_allclose(skinned, result.vertices[:, own], atol=0.005)
