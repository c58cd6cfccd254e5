"""Give a trained DiLO model its skeleton and its binding network."""

import torch

from dilo_backend.datasets.rigged.generate import REFERENCE, mannequin_of, templates
from dilo_backend.datasets.rigged.store import RiggedSet
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Kind, Model
from dilo_backend.model.rigged.binding_network import BindingNetwork
from dilo_backend.model.rigged.mannequin import Build, Mannequin
from dilo_backend.model.rigged.rigging import Rigging
from dilo_backend.training.rigged.regressor import joint_regressor


def add_rigging(model: Model, rigged: RiggedSet, network: BindingNetwork) -> None:
    if REFERENCE not in model.named_poses:
        raise InputError(f"The data set has rigged characters, but no meshes named '{REFERENCE}'; make it anew")
    kept, wholes = model.template.indices, (mannequin_of(each, rigged.skeleton) for each in templates(rigged))
    mannequins = [Mannequin(each.vertices[kept], each.weights[kept], each.build) for each in wholes]
    # Joints lie differently under each character's skin, so any single one would pass its quirks on to every fit.
    parts = zip(
        *((each.vertices, each.weights, each.build.joints, each.build.radii) for each in mannequins), strict=True
    )
    vertices, weights, joints, radii = (torch.stack(part).mean(0) for part in parts)
    mean, regressor = Mannequin(vertices, weights, Build(joints, radii)), joint_regressor(rigged.skeleton, mannequins)
    rigging = Rigging(rigged.skeleton, network, mean, regressor, torch.tensor([model.named_poses[REFERENCE]]))
    model.rigging, model.kind = rigging.to(model.device), Kind.RIGGED
