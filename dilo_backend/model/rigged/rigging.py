"""What a model that was trained on rigged characters has beside DiLO's networks."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from dilo_backend.model.architecture import BindingSize
from dilo_backend.model.rigged.binding_network import BindingNetwork
from dilo_backend.model.rigged.mannequin import Build, Mannequin
from dilo_backend.model.rigged.skeleton import Skeleton


class Rigging(nn.Module):
    """A named skeleton, the network that finds it on a mesh, and the model's template as a mannequin on it.

    `regressor` (K, V) gives the joints from the template's vertices in any pose.
    `reference` is the deformation code of the skeleton's reference pose.
    """

    vertices: Tensor
    weights: Tensor
    joints: Tensor
    radii: Tensor
    regressor: Tensor
    reference: Tensor

    def __init__(
        self, skeleton: Skeleton, network: BindingNetwork, mannequin: Mannequin, regressor: Tensor, reference: Tensor
    ) -> None:
        super().__init__()
        self.skeleton, self.network = skeleton, network
        tensors = {
            "vertices": mannequin.vertices,
            "weights": mannequin.weights,
            "regressor": regressor,
            "reference": reference,
        }
        for name, tensor in (tensors | vars(mannequin.build)).items():
            self.register_buffer(name, tensor)

    @staticmethod
    def blank(header: dict[str, Any], vertices: int, code_size: int) -> "Rigging":
        """Return one of the sizes that `header` gives, for weights to be loaded into."""
        skeleton = Skeleton.of(header["skeleton"])
        build = Build(torch.zeros(len(skeleton), 3), torch.zeros(len(skeleton), 3))
        mannequin = Mannequin(torch.zeros(vertices, 3), torch.zeros(vertices, len(skeleton)), build)
        network = BindingNetwork(skeleton, BindingSize(**header["size"]))
        return Rigging(skeleton, network, mannequin, torch.zeros(len(skeleton), vertices), torch.zeros(1, code_size))

    @property
    def header(self) -> dict[str, Any]:
        return {"skeleton": asdict(self.skeleton), "size": asdict(self.network.size)}

    @property
    def mannequin(self) -> Mannequin:
        """On the CPU, like all that is worked out about a skeleton."""
        return Mannequin(self.vertices.cpu(), self.weights.cpu(), Build(self.joints.cpu(), self.radii.cpu()))
