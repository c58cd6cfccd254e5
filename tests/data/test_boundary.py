"""Whatever arrays a transfer is given, it returns finite frames of the target or says in one line what is wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import DiloError, InputError
from dilo_backend.transfer.pipeline import transfer
from tests.worms import FACES, random_poses, worm

seeded = settings(derandomize=True, database=None, deadline=None)
WORMS = worm((1, 1, 0.2), random_poses(3, np.random.default_rng(0)))
ANYTHING = arrays.arrays(
    arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0, max_side=4)
) | st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=2), lambda inner: st.lists(inner, max_size=3)
)


@settings(seeded, max_examples=200)
@given(st.sampled_from(["vertices", "faces", "rest", "landmarks", "mask"]), ANYTHING)
def test_a_clip_is_sound_or_refused_by_name(field, value):
    try:
        clip = Clip(**{"vertices": np.eye(3)[None], "faces": [(0, 1, 2)], field: value}, name="Hero")
    except InputError as problem:
        assert str(problem).startswith("Hero") and "\n" not in str(problem)
    else:
        assert clip.vertices.dtype == np.float32 and np.isfinite(clip.vertices).all()
        assert set(clip.faces.ravel()) | set(clip.landmarks) <= set(range(clip.vertices.shape[1]))


@st.composite
def odd_frames(draw):
    """The worms in any unit and place, or flattened, or with few or degenerate faces."""
    scale = 10.0 ** draw(st.sampled_from([0, 0, -30, -8, -6, 6, 8]))
    axes = draw(st.sampled_from([(1, 1, 1), (1, 1, 1), (-1, 1, 1), (1, 0, 1), (0, 0, 1), (0, 0, 0)]))
    place = draw(st.sampled_from([0, 0, 1e2, 1e7]))
    faces = draw(st.sampled_from([FACES, FACES, FACES[:1], FACES[::9], FACES[:, [0, 0, 1]], FACES.repeat(2, 0)]))
    return (WORMS * axes + place) * scale, faces


@settings(seeded, max_examples=6)
@given(odd_frames(), st.booleans(), st.booleans())
def test_a_transfer_of_an_odd_mesh_is_finite_or_refused(odd, is_source, has_rest):
    (frames, faces), (still, still_faces) = (odd, (WORMS, FACES))[:: 1 if is_source else -1]
    try:
        result = transfer(Clip(frames, faces, frames[0] if has_rest else None), Mesh(still[0], still_faces), "none")
    except DiloError as problem:
        assert "\n" not in str(problem)
    else:
        assert result.vertices.shape == WORMS.shape and np.isfinite(result.vertices).all()


@pytest.mark.parametrize(
    ("frames", "faces", "cause"),
    [(WORMS, [], "no faces, and a transfer needs a surface"), (WORMS * (0, 0, 1), FACES, "zero area")],
)
def test_a_transfer_says_that_it_needs_a_surface(frames, faces, cause):
    for source, target in ((Clip(frames, faces), Mesh(WORMS[0], FACES)), (Clip(WORMS, FACES), Mesh(frames[0], faces))):
        with pytest.raises(InputError, match=cause):
            transfer(source, target)
