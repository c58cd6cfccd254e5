"""Have the backend that the user is running do a transfer. It has PyTorch started, and may know the meshes."""

__lazy_modules__ = ["blender_addon.client.client", "importlib.metadata"]

import os
from contextlib import closing
from importlib.metadata import version
from typing import Any

import numpy as np

from blender_addon.client.client import GREETING, Client, finished
from blender_addon.shared.access import is_local, user_key_file
from blender_addon.shared.errors import TransferError
from blender_addon.shared.wire import DEFAULT_ADDRESS, PROBE_SECONDS, Message
from dilo_backend.data.mesh import Clip, Mesh

# Frames times the vertices of both meshes. Sending more would cost what starting PyTorch does.
MAX_POSITIONS = 50_000_000


def by_running_backend(
    clip: Clip, target: Mesh, model: str, view: str, options: Message
) -> tuple[dict[str, np.ndarray], str] | None:
    """Return the result's arrays and its summary, or None unless a backend on this machine would give the same."""
    address = os.environ.get("DILO_ADDRESS", DEFAULT_ADDRESS if user_key_file().exists() else "")
    if not is_local(address) or len(clip.vertices) * (clip.vertices.shape[1] + len(target.vertices)) > MAX_POSITIONS:
        return None
    with closing(client := Client(address, PROBE_SECONDS)):
        try:
            greeting = finished(client.wait(GREETING))
        except TransferError:
            return None
        if greeting.get("release") != version("dilo-blender") or model not in greeting.get("shipped", ()):
            return None
    with closing(client := Client(address)):
        meshes = _fields(clip, "source") | _fields(target, "target") | {"rest": clip.rest}
        reply = client.call("transfer", model=model, view=view, **options, **meshes)
    arrays = {key: np.asarray(value) for key, value in reply.items() if key not in ("id", "summary")}
    return arrays, reply["summary"]


def _fields(mesh: Clip | Mesh, side: str) -> Message:
    hints = mesh.hints
    fields: dict[str, Any] = {key: getattr(mesh, key) for key in ("name", "faces", "landmarks", "mask")}
    fields |= {"facing": hints.facing, "up": hints.up}
    if hints.joints:
        fields |= {"joint_names": list(hints.joints), "joints": np.array(list(hints.joints.values()))}
    if skin := hints.skin:
        bones, weights = skin.influences
        fields |= {"skin_names": list(skin.names), "skin_parents": skin.parents, "skin_joints": skin.joints}
        fields |= {"skin_bones": bones, "skin_weights": weights}
    return {side: mesh.vertices} | {f"{side}_{key}": value for key, value in fields.items()}
