"""How well a model in training does on identities that it has not seen. It needs no matching poses."""

import numpy as np
import torch

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import Split, some
from dilo_backend.model.dilo import Model
from dilo_backend.registration.coder import Coder

MESHES = 128


class Validation:
    """Rebuilds meshes from their own deformation code and the shape code of another mesh of their identity.

    The error is the root-mean-square distance of the template's vertices, as a share of the root of the mesh's area.
    """

    def __init__(self, model: Model, groups: Groups, split: Split) -> None:
        self.model = model
        self.sets = {}
        for name, rows in (("trained", split.training), ("held-out", split.held_out)):
            if len(rows):
                chosen = some(rows, MESHES)
                others = np.concatenate([np.roll(each, 1) for each in groups.by_identity(chosen)])
                points = groups.take(chosen, model.template.indices) / groups.sizes[chosen, None, None]
                self.sets[name] = points, torch.from_numpy(np.searchsorted(chosen, others))

    @torch.no_grad()
    def __call__(self) -> dict[str, float]:
        training, errors = self.model.training, {}
        self.model.eval()
        for name, (meshes, others) in self.sets.items():
            points = self.model.tensor(meshes)
            fits = Coder(self.model, refine=False)(points)
            rebuilt = fits.placed(self.model.generator(fits.deformation, fits.shape[others]))
            errors[name] = float((rebuilt - points).square().sum(2).mean().sqrt())
        self.model.train(training)
        return errors
