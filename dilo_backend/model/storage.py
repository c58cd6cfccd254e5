"""The model file: safetensors with the sizes, the template and a format version. Nothing is pickled."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save

from blender_addon.shared.formats.versions import versioned
from blender_addon.shared.output import replacing
from dilo_backend.errors import InputError, reading
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.detail import Detail
from dilo_backend.model.dilo import Kind, Model, Record, best_device
from dilo_backend.model.face_finder import FaceFinder
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.model.template import Template

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent.parent / "models"
DEFAULT_MODEL = "body"
# A model with a second network, for binding or for finding faces, has tensors of this size in half precision.
LARGE_TENSOR = 10_000
TEMPLATE_ARRAYS = ("vertices", "faces", "indices")


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}


def save_model(model: Model, path: Path) -> None:
    tensors = model.state_dict()
    if model.rigging or model.finder:
        tensors |= {key: tensor.half() for key, tensor in tensors.items() if tensor.numel() >= LARGE_TENSOR}
    tensors |= {f"template.{key}": torch.from_numpy(getattr(model.template, key)) for key in TEMPLATE_ARRAYS}
    header = {"format_version": FORMAT_VERSION, "size": asdict(model.size), "topology": model.template.topology}
    tensors |= {f"detail.{key}": torch.from_numpy(array) for key, array in vars(model.detail).items()}
    header |= {"named_poses": model.named_poses, "record": asdict(model.record), "kind": model.kind}
    header |= {"rigging": model.rigging.header} if model.rigging else {}
    with replacing(path) as draft:
        packed = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
        draft.write_bytes(save(packed, {"dilo": json.dumps(header)}))


def load_model(model: str | Path = DEFAULT_MODEL) -> Model:
    """A shipped model by name, or any model by path, ready for use on CUDA if present."""
    path = shipped_models().get(str(model), Path(model))
    if not path.is_file():
        raise InputError(f"{model} is neither a model file nor a shipped model ({', '.join(shipped_models())})")
    with reading(path, "a DiLO model"), safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {})["dilo"])
        versioned(header, FORMAT_VERSION)
        # A tensor that is not copied keeps the file mapped, and Windows cannot replace a mapped file.
        loaded = _assembled(header, {key: file.get_tensor(key).clone() for key in list(file.keys())}, path.stem)
    return loaded.to(best_device()).eval().requires_grad_(False)


def _assembled(header: dict[str, Any], tensors: dict[str, torch.Tensor], name: str) -> Model:
    if not all(np.isfinite(tensor.numpy()).all() for tensor in tensors.values()):
        raise ValueError("it has NaN or infinite weights")
    arrays = {key: tensors.pop(f"template.{key}").numpy() for key in TEMPLATE_ARRAYS}
    loaded = Model(Architecture(**header["size"]), Template(**arrays, topology=header["topology"]), name)
    if detail := {key.removeprefix("detail."): tensors.pop(key).numpy() for key in list(tensors) if "detail." in key}:
        loaded.detail = Detail(**detail)
    if "rigging" in header:
        loaded.rigging = Rigging.blank(header["rigging"], loaded.size.vertices, loaded.size.deformation_size)
    if any(key.startswith("finder.") for key in tensors):
        loaded.finder = FaceFinder()
    loaded.load_state_dict(tensors)
    loaded.record = Record(**header.get("record", {}))
    loaded.named_poses = header.get("named_poses", {})
    # Version 1 did not state the kind.
    loaded.kind = Kind(header["kind"]) if "kind" in header else Kind.FACE if loaded.has_face() else loaded.kind
    return loaded
