"""The animation of a skeleton that has no mesh, as a clip of its stick figure."""

import numpy as np

from blender_addon.shared.limits import check_size
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import Clip
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError


def bare_clip(skin: Skin, matrices: np.ndarray, rate: float, name: str) -> Clip:
    """Return the clip of a `Skin.bare` whose bones move from their rest by world-space `matrices` (T, J, 4, 4)."""
    check_size(name, InputError, vertices=len(skin.vertices), frames=len(matrices))
    frames, bones = np.empty((len(matrices), *skin.vertices.shape), np.float32), skin.weights.indices
    for bone in range(len(skin.names)):
        turns, shifts = matrices[:, bone, :3, :3], matrices[:, bone, None, :3, 3]
        frames[:, bones == bone] = skin.vertices[bones == bone] @ turns.swapaxes(1, 2) + shifts
    return Clip(frames, skin.faces, skin.vertices, name, hints=Hints(skin=skin), rate=rate)
