"""A glTF file's animations, as clips of its mesh or, if it has none, of its skeleton's stick figure."""

__lazy_modules__ = ["scipy.interpolate"]

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from blender_addon.shared.limits import check_size
from dilo_backend.data.bare import bare_clip
from dilo_backend.data.formats.gltf import GltfScene, transform
from dilo_backend.data.formats.gltf_file import GltfFile
from dilo_backend.data.hints import Hints
from dilo_backend.data.mesh import DEFAULT_RATE, Clip
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError, reading
from dilo_backend.geometry.bones.hierarchy import world_matrices

# Keys that come at a rate outside these are not one for each frame, and are sampled at the default rate.
FRAME_RATES = (20, 240)


@dataclass(frozen=True, eq=False)
class Channel:
    """The `values` (N, W) that a node's property has at some `times` (N,). A cubic spline has three for each."""

    node: int
    path: str
    interpolation: str
    times: np.ndarray
    values: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the values (T, W). The first and the last key hold before and after."""
        own, first = np.unique(self.times, return_index=True)
        times, is_cubic = times.clip(own[0], own[-1]), self.interpolation == "CUBICSPLINE"
        keys = self.values.reshape(len(self.times), 3 if is_cubic else 1, -1)[first]
        if self.interpolation == "STEP" or len(own) == 1:
            return keys[own.searchsorted(times + 1e-5, "right") - 1, int(is_cubic)]
        if is_cubic:
            # SciPy takes one tangent for each key, so each piece is then bent to arrive along the other.
            spline = CubicHermiteSpline(own, keys[:, 1], keys[:, 2])
            steps, change = np.diff(own)[:, None], (keys[:, 0] - keys[:, 2])[1:]
            spline.c[:2] += np.stack([change / steps**2, -change / steps])
            return spline(times)
        if self.path == "rotation":
            return Slerp(own, Rotation.from_quat(keys[:, 0]))(times).as_quat()
        return make_interp_spline(own, keys[:, 0], k=1)(times)


def read_gltf_clip(path: Path, action: str | None = None) -> Clip | None:
    """Return the animation called `action`, or the file's only one; or None if it has none and none is asked for."""
    with reading(path, "a glTF animation"):
        file = GltfFile(path)
        if not file.tree.get("animations") and action is None:
            return None
        channels, scene = _channels(file, _chosen(file, action)), GltfScene(file)
        start, end = min(each.times.min() for each in channels), max(each.times.max() for each in channels)
        rate = _rate(channels)
        count = round((end - start) * rate) + 1
        check_size(str(path), InputError, frames=count, vertices=sum(len(part.points) for part in scene.parts))
        moved: list[dict[str, np.ndarray]] = [{} for _ in scene.nodes]
        for channel in channels:
            moved[channel.node][channel.path] = channel.at(start + np.arange(count) / rate)
        local = [
            np.broadcast_to(transform(node | own), (count, 4, 4)) for node, own in zip(scene.nodes, moved, strict=True)
        ]
        worlds = world_matrices(np.stack(local, 1), scene.parents)
        if not scene.parts:
            bones = scene.bones or scene.order
            skin = Skin.bare(*scene.skeleton(bones))
            return bare_clip(skin, worlds[:, bones] @ np.linalg.pinv(scene.worlds[bones]), rate, str(path))
        rest, faces = scene.geometry
        frames = np.empty((count, *rest.shape), np.float32)
        for number, world in enumerate(worlds):
            morphs = {node: own["weights"][number] for node, own in enumerate(moved) if "weights" in own}
            frames[number] = np.vstack([part.posed(world, morphs.get(part.node)) for part in scene.parts])
        return Clip(frames, faces, rest, str(path), hints=Hints(skin=scene.skin()), rate=rate)


def _chosen(file: GltfFile, action: str | None) -> dict[str, Any]:
    animations = file.tree.get("animations", [])
    names = [each.get("name") or f"animation {number}" for number, each in enumerate(animations)]
    if action is None and len(names) > 1:
        raise InputError(f"{file.path} has {len(names)} animations; name one as the action: {', '.join(names)}")
    if action is not None and action not in names:
        raise InputError(f"{file.path} has no animation '{action}'; it has {', '.join(names) or 'none'}")
    return animations[0 if action is None else names.index(action)]


def _channels(file: GltfFile, animation: dict[str, Any]) -> list[Channel]:
    channels = []
    for channel in animation["channels"]:
        target, sampler = channel["target"], animation["samplers"][channel["sampler"]]
        if "node" in target:
            times, values = (file.array(sampler[key]).astype(float) for key in ("input", "output"))
            kind = sampler.get("interpolation", "LINEAR")
            channels.append(Channel(target["node"], target["path"], kind, times.ravel(), values))
    if not channels:
        raise ValueError("its animation moves no node")
    return channels


def _rate(channels: list[Channel]) -> float:
    """Return the frames to a second that the densest keys have."""
    step = min((np.median(np.diff(each.times)) for each in channels if len(each.times) > 1), default=0)
    rate = round(1 / float(step), 2) if step > 0 else 0
    return rate if FRAME_RATES[0] <= rate <= FRAME_RATES[1] else DEFAULT_RATE
