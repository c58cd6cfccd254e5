"""Corrective keys between bodies, and masks."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from blender_addon.shared.clash import Clash, placed
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.geometry.fields import lengths, ramp
from dilo_backend.geometry.surface import point_normals
from dilo_backend.transfer.mask import softened
from dilo_backend.transfer.pipeline import Options
from scripts.demo.puppet import puppet


def on_bones(*bones):
    figure = puppet()
    return figure.weights[:, [figure.bones.index(bone) for bone in bones]].any(1)


@pytest.fixture(scope="module")
def bulge(walker):
    """A swelling on the walker's left arm, which hangs at 45 degrees where the puppet's is level."""
    arm = walker.rest[np.abs(walker.rest[:, 0] - 0.3) < 0.01].mean(0)
    moves = 0.02 * point_normals(walker.rest, walker.faces) * ramp(lengths(walker.rest - arm), 0.12, 0.06)[:, None]
    return replace(walker, vertices=np.stack([walker.rest + moves, walker.rest]))


def test_a_corrective_key_swells_the_same_limb_in_its_own_pose_and_nothing_else(moved, bulge, still):
    result = moved(bulge, still, keys=True)
    swelling, nothing = result.vertices - still.vertices
    assert result.report.model == "body"
    assert not nothing.any()
    assert not swelling[still.vertices[:, 0] < 0.1].any()
    assert lengths(swelling[~on_bones("LeftArm", "LeftForeArm")]).max() < 1e-4
    peak = (lengths(swelling) > 0.012) & (np.abs(point_normals(still.vertices, still.faces)[:, 0]) < 0.3)
    outwards = (swelling * point_normals(still.vertices, still.faces)).sum(1)[peak] / lengths(swelling[peak])
    assert peak.sum() > 50
    assert outwards.mean() > 0.85


def test_a_body_gets_its_own_keys_back(moved, bulge):
    np.testing.assert_allclose(moved(bulge, bulge.poses()[0], keys=True).vertices, bulge.vertices, atol=1e-5)


def test_strength_scales_the_offsets(moved, bulge, still):
    whole, half = (moved(bulge, still, keys=True, strength=each).vertices - still.vertices for each in (1, 0.5))
    np.testing.assert_allclose(half, whole / 2, atol=1e-6)


def test_keys_need_a_rest_mesh(moved, walker, still):
    with pytest.raises(InputError, match="bare has no rest mesh"):
        moved(Clip(walker.vertices, walker.faces, name="bare"), still, keys=True)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_mask_on_either_body_moves_one_arm_and_holds_the_rest(moved, walker, still, walked, side):
    if side == "source":
        walker = replace(walker, mask=walker.rest[:, 0] > 0.25)
    else:
        still = replace(still, mask=still.vertices[:, 0] > 0.25)
    result, hand = moved(walker, still).vertices, on_bones("LeftHand")
    np.testing.assert_allclose(result[:, hand], walked.deformed[:, hand], atol=0.01)
    assert (result == still.vertices)[:, still.vertices[:, 0] < 0.05].all()


def test_a_mask_fades_inwards_from_its_edge():
    ball = trimesh.creation.icosphere(4)
    height = ball.vertices[:, 2]
    hard = Mesh(ball.vertices, ball.faces, mask=height > 0)
    np.testing.assert_array_equal(softened(hard, 0).mask, hard.mask)
    soft = softened(hard, 0.5).mask
    assert not soft[height <= 0].any()
    assert (soft[height > 0.8] == 1).all()
    assert soft[np.abs(height - np.sin(np.pi / 8)) < 0.02].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{"strength": float("nan")}, {"softness": 1.5}])
def test_options_out_of_range_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Options(**options)


@pytest.mark.parametrize(
    ("clash", "expected"),
    [(Clash.SKIP, {}), (Clash.REPLACE, {"a": "a"}), (Clash.RENAME, {"a": "a.003"})],
)
def test_clashes_never_touch_the_basis_or_another_key(clash, expected):
    places = placed(["a", "a.002", "Basis"], ["a", "a.001"], clash, ["Basis"])
    assert places == expected | {"a.002": "a.002", "Basis": "Basis.001"}
