"""Give a trained DiLO model its skeleton and its binding network."""

import torch

from dilo_backend.datasets.rigged.generate import REFERENCE, mannequin_of, templates
from dilo_backend.datasets.rigged.store import RiggedSet
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Kind, Model
from dilo_backend.model.rigged.binding_network import BindingNetwork
from dilo_backend.model.rigged.mannequin import Mannequin
from dilo_backend.model.rigged.rigging import Rigging


def add_rigging(model: Model, rigged: RiggedSet, network: BindingNetwork) -> None:
    if REFERENCE not in model.named_poses:
        raise InputError(f"The data set has rigged characters, but no meshes named '{REFERENCE}'; make it anew")
    whole, kept = mannequin_of(templates(rigged)[0], rigged.skeleton), model.template.indices
    mannequin = Mannequin(whole.vertices[kept], whole.weights[kept], whole.build)
    rigging = Rigging(rigged.skeleton, network, mannequin, torch.tensor([model.named_poses[REFERENCE]]))
    model.rigging, model.kind = rigging.to(model.device), Kind.RIGGED
