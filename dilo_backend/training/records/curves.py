"""A picture of the losses."""

from pathlib import Path

from matplotlib.figure import Figure

from blender_addon.shared.output import replacing
from dilo_backend.training.records.history import Epoch


def draw_curves(history: list[Epoch], path: Path) -> None:
    """A panel for each stage's loss, and one for the errors on trained and held-out identities."""
    stages = list(dict.fromkeys(epoch.stage for epoch in history))
    validated = [epoch for epoch in history if epoch.errors]
    count = len(stages) + bool(validated)
    figure = Figure((4 * count, 3.2), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for panel, stage in zip(panels, stages, strict=False):
        own = [epoch for epoch in history if epoch.stage == stage]
        panel.semilogy([epoch.epochs for epoch in own], [epoch.loss for epoch in own], ".-", markersize=3)
        panel.set(title=stage, xlabel="Epoch", ylabel="Loss")
    if validated:
        for name in validated[0].errors:
            errors = [100 * epoch.errors[name] for epoch in validated]
            panels[-1].plot([epoch.epochs for epoch in validated], errors, ".-", label=f"{name} identities")
        panels[-1].set(title="Validation", xlabel="Epoch", ylabel="Error, % of the size", ylim=(0, None))
        panels[-1].legend()
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
