"""What `dilo train` does: from a folder and settings to a model file, resumably and on any number of processes."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from blender_addon.shared.output import replacing
from dilo_backend.cuda import cuda_usable
from dilo_backend.data.files import SUFFIXES
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.layout import RIGS
from dilo_backend.datasets.rigged.store import read_rigged
from dilo_backend.datasets.split import split_groups
from dilo_backend.errors import InputError
from dilo_backend.model.storage import load_model, save_model
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.records.checkpoint import Checkpoint
from dilo_backend.training.records.run import Run
from dilo_backend.training.rigged.binding import train_binding
from dilo_backend.training.rigged.rigging import add_rigging
from dilo_backend.training.settings import (
    AUTO,
    SCHEDULE,
    as_toml,
    changed,
    check_settings,
    differences,
    parse_settings,
    preset_for,
    without_preset,
)
from dilo_backend.training.team import ALONE, Team
from dilo_backend.training.train import train


def train_to_file(
    data: Path, output: Path, settings: Mapping[str, Any], resume: bool = False, team: Team = ALONE
) -> bool:
    """False if the run to `resume` had finished.

    `settings` are as in a TOML file. To resume, they may be left out, and any that are given must agree.
    """
    check_settings(settings)
    _check_output(output)
    groups, run = Groups(data), Run(output)
    config, rigged = configured(groups, settings), read_rigged(data) if (data / RIGS).exists() else None
    if rigged and team.size > 1:
        raise InputError(f"{data} has rigged characters, which one process trains on; start it without torchrun")

    def leaders(path: Path) -> bytes:
        return team.leaders_bytes(path.read_bytes() if team.leads and path.exists() else b"")

    with run.claimed() if team.leads else nullcontext():
        checkpoint, content = None, leaders(run.checkpoint)
        if (content or run.binding.exists()) and not resume:
            raise InputError(f"An unfinished run is in {run.folder}; add --resume, or remove that folder")
        if content:
            checkpoint = Checkpoint.unpacked(content, str(run.checkpoint))
            config = _continued(checkpoint, config, settings, groups, run)
        elif resume:
            # The run was killed before its first checkpoint, or after its last.
            if not settings and (content := leaders(run.settings)):
                config = configured(groups, parse_settings(content, run.settings))
            if team.leaders(torch.tensor(int(team.leads and _is_finished(output, config, groups)))):
                return False
        if team.leads:
            with replacing(run.settings) as draft:
                draft.write_text(as_toml(config), "utf-8")
        network = train_binding(rigged, config.binding, config.seed, run.binding) if rigged else None
        model = train(groups, config, run, checkpoint, team)
        if rigged and network:
            add_rigging(model, rigged, network)
        if team.leads:
            save_model(model, output)
            run.checkpoint.unlink(missing_ok=True)
            run.binding.unlink(missing_ok=True)
    return True


def configured(groups: Groups, settings: Mapping[str, Any]) -> TrainingConfig:
    """The preset that the settings name, suited to the data, and changed by the other settings."""
    published = groups.published.name if groups.published else None
    preset, changes = settings.get("preset", AUTO), without_preset(settings)
    provisional = changed(preset_for(preset, published, 1), changes)
    training = split_groups(groups, provisional.validation, provisional.hold_out).training
    if len(training) < 2 * len(groups.identities_of(training)):
        raise InputError(f"{groups.folder} has too few meshes; poses are learned from two or more of each identity")
    grown = cuda_usable() and changes.keys().isdisjoint(SCHEDULE)
    return changed(preset_for(preset, published, len(training), grown), changes)


def _check_output(output: Path) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder; name the model's file, such as {output / 'model.safetensors'}")
    if output.suffix.lower() in SUFFIXES:
        raise InputError(f"{output} is named like a mesh; name the model such as {output.stem}.safetensors")
    if output.exists():
        try:
            load_model(output.absolute())
        except InputError as problem:
            raise InputError(f"{output} exists and is no model to replace; choose another output") from problem


def _continued(
    checkpoint: Checkpoint, wanted: TrainingConfig, settings: Mapping[str, Any], groups: Groups, run: Run
) -> TrainingConfig:
    afresh = f"remove {run.folder} to train afresh"
    if checkpoint.data != groups.digest:
        raise InputError(f"The meshes in {groups.folder} are not those of the unfinished run; {afresh}")
    # Settings left out are the run's own. A preset stands for all of its settings.
    config = changed(checkpoint.config, without_preset(settings))
    if unlike := differences(checkpoint.config, wanted if "preset" in settings else config):
        raise InputError(f"In the unfinished run {unlike[0]}; resume it with --resume alone, or {afresh}")
    return config


def _is_finished(output: Path, config: TrainingConfig, groups: Groups) -> bool:
    if not output.exists():
        return False
    record = load_model(output.absolute()).record
    return record.data == groups.digest and not differences(changed(TrainingConfig(), record.config), config)
