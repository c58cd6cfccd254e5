"""Which frames go to the backend when. Every interface uses the same plan, and so gets the same result."""

import numpy as np

# Enough to catch a clip in a plain pose, and on the floor.
SURVEY_FRAMES = 8
# Larger batches are no faster, and make progress and cancelling coarser.
CHUNK_FRAMES = 32
# Bones alone take so little work that a call's own cost counts: so many frames take two thirds of the time each.
BONE_CHUNK_FRAMES = 128
# Bounds a chunk's messages to about 24 MB, on all but the largest meshes.
CHUNK_VERTICES = 2_000_000
# Each chunk is one pass over the target's weights, which fewer frames than this do not repay.
MIN_CHUNK_FRAMES = 5
# The longest that Blender reads frames before its interface gets a turn.
READ_SECONDS = 0.04


def survey_frames(frame_count: int) -> list[int]:
    """Return the indices of a few evenly spaced frames of a clip, starting with its first."""
    return np.linspace(0, frame_count - 1, min(frame_count, SURVEY_FRAMES)).round().astype(int).tolist()


def chunks(frame_count: int, vertex_count: int, as_bones: bool = False) -> list[slice]:
    """Return the ranges of frames to send at once, for a source and a target with `vertex_count` vertices in all."""
    length = min(max(CHUNK_VERTICES // vertex_count, MIN_CHUNK_FRAMES), BONE_CHUNK_FRAMES if as_bones else CHUNK_FRAMES)
    return [slice(start, min(start + length, frame_count)) for start in range(0, frame_count, length)]
