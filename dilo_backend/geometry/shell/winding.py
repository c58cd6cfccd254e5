"""Wind a mesh's triangles consistently, hidden ones too."""

import numpy as np

from dilo_backend.geometry.graph import joined_pieces
from dilo_backend.geometry.surface import face_areas

# A sheet is judged by the votes when they number this share of the most that any sheet has.
QUORUM = 0.05


def rewound(vertices: np.ndarray, faces: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The faces (F, 3), wound like their neighbours. `votes` (F,) are positive where a face was seen to face out.

    A sheet that was hardly seen is wound as most of it was, and turned if the mesh as a whole is inside out.
    """
    count = len(faces)
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    keys = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    same = np.pad(np.diff(keys[order]) == 0, 1)
    # Only an edge between exactly two faces says how they relate.
    first = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    one, other = order[first], order[first + 1]
    # Each face is here twice, as it is and turned; two that run the same way along their edge disagree.
    links = np.stack([one // 3, other // 3 + count * (starts[one] == starts[other])], 1)
    links = np.concatenate([links, (links + count) % (2 * count)])
    sides = joined_pieces(links, 2 * count).reshape(2, -1)
    sheets, signs = sides.min(0), np.where(sides[0] > sides[1], -1, 1)
    seen, heard = np.bincount(sheets, signs * votes), np.bincount(sheets, np.abs(votes))
    usual = np.bincount(sheets, signs * face_areas(vertices, faces)) * (1 if votes.sum() >= 0 else -1)
    outwards = np.where(heard > QUORUM * heard.max(), seen, usual)[sheets] * signs >= 0
    return np.where(outwards[:, None], faces, faces[:, ::-1])
