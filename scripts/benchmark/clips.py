"""Play the clips of a rigged glTF file without Blender."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dilo_backend.data.formats.gltf import IDENTITY, read_gltf_skin
from dilo_backend.data.formats.gltf_file import GltfFile
from dilo_backend.data.mesh import Clip

RATE = 30
Y_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)


def played(path: Path, name: str) -> Clip:
    """Return the skinned mesh in one of a file's clips, with Z up. Keys are interpolated linearly."""
    file, skin = GltfFile(path), read_gltf_skin(path)
    nodes, clip = file.tree["nodes"], next(each for each in file.tree["animations"] if each["name"] == name)
    times = np.arange(0, max(file.array(each["input"]).max() for each in clip["samplers"]) + 1e-4, 1 / RATE)
    # The first row is the rest pose.
    values = {
        key: np.tile([node.get(key, usual) for node in nodes], (len(times) + 1, 1, 1)).astype(float)
        for key, usual in IDENTITY.items()
    }
    for channel in clip["channels"]:
        sampler, key = clip["samplers"][channel["sampler"]], channel["target"]["path"]
        keyed, keys = file.array(sampler["input"]).ravel(), file.array(sampler["output"]).copy()
        if key == "rotation":
            keys[1:] *= np.cumprod(np.sign((keys[1:] * keys[:-1]).sum(1)))[:, None]
        if key in values:
            values[key][1:, channel["target"]["node"]] = np.transpose([np.interp(times, keyed, row) for row in keys.T])
    local = np.tile(np.eye(4), (len(times) + 1, len(nodes), 1, 1))
    local[..., :3, :3] = Rotation.from_quat(values["rotation"]).as_matrix() * values["scale"][:, :, None]
    local[..., :3, 3] = values["translation"]
    parents = {child: index for index, node in enumerate(nodes) for child in node.get("children", ())}

    def world(node: int) -> np.ndarray:
        return world(parents[node]) @ local[:, node] if node in parents else local[:, node]

    numbers = {nodes[joint]["name"]: joint for each in file.tree["skins"] for joint in each["joints"]}
    bones = np.stack([world(numbers[bone]) for bone in skin.names], 1)
    matrices = (bones[1:] @ np.linalg.inv(bones[0]))[:, :, :3].astype(np.float32)
    blends = (skin.weights @ matrices.swapaxes(0, 1).reshape(len(skin.names), -1)).reshape(-1, len(times), 3, 4)
    frames = np.einsum("vtab,vb->tva", blends[..., :3], skin.vertices) + blends[..., 3].swapaxes(0, 1)
    return Clip(frames @ Y_TO_Z_UP, skin.faces, skin.vertices @ Y_TO_Z_UP, name, rate=RATE)
