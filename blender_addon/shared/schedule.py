"""Which frames go to the backend when. Every interface surveys the same ones, and so gets the same result."""

import math
from enum import Enum
from itertools import pairwise

import numpy as np

# Enough to catch a clip in a plain pose, and on the floor.
SURVEY_FRAMES = 8
# Larger batches are no faster, and make progress and cancelling coarser.
CHUNK_FRAMES = 32
# Parts alone take so little work that a call's own cost counts.
PART_CHUNK_FRAMES = 256
# Bones alone are sent so many at once that two of the backend's threads get a chunk each.
BONE_CHUNK_FRAMES = 2 * PART_CHUNK_FRAMES
# Bounds a chunk's messages to about 24 MB, on all but the largest meshes.
CHUNK_VERTICES = 2_000_000
# Each chunk is one pass over the target's weights, which fewer frames than this do not repay.
MIN_CHUNK_FRAMES = 5
# The longest that Blender reads frames before its interface gets a turn.
READ_SECONDS = 0.04


def survey_frames(frame_count: int) -> list[int]:
    """Return the indices of a few evenly spaced frames of a clip, starting with its first."""
    return np.linspace(0, frame_count - 1, min(frame_count, SURVEY_FRAMES)).round().astype(int).tolist()


class View(Enum):
    """What comes back for each frame. The value is what a vertex of the target counts for in a chunk's size.

    Parts bring offsets for every vertex only while a face moves.
    """

    VERTICES = 1.0
    PARTS = 0.125
    BONES = 0.0


def chunks(frame_count: int, source_vertices: int, target_vertices: int = 0, view: View = View.VERTICES) -> list[slice]:
    """Return the ranges of frames to send at once. They are about equally long, so that threads share them evenly."""
    most = {View.VERTICES: CHUNK_FRAMES, View.PARTS: PART_CHUNK_FRAMES, View.BONES: BONE_CHUNK_FRAMES}[view]
    length = min(max(CHUNK_VERTICES // (source_vertices + view.value * target_vertices), MIN_CHUNK_FRAMES), most)
    ends = np.linspace(0, frame_count, math.ceil(frame_count / length) + 1).round().astype(int).tolist()
    return [slice(*each) for each in pairwise(ends)]
