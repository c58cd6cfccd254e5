"""Whole sets of shape keys, for the CLI and the Python API."""

from dataclasses import dataclass, replace
from pathlib import Path

from blender_addon.shared.clash import Clash, placed, summary
from blender_addon.shared.wire import FACE_MODEL
from dilo_backend.cache import Cache
from dilo_backend.data.keys import KeySet
from dilo_backend.data.mesh import no_landmarks
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.registration.face.anatomy import MARKED
from dilo_backend.transfer.pipeline import USUAL, Options, expressions, transfer
from dilo_backend.transfer.route import AUTO, Routes, routes_for


@dataclass(frozen=True, eq=False)
class Keyed(KeySet):
    """A target with its old keys and its new ones, and a line on what was done."""

    summary: str = ""


def transfer_keys(
    source: KeySet,
    targets: list[KeySet],
    model: Model | str | Path | Routes = AUTO,
    clash: Clash = Clash.SKIP,
    options: Options = USUAL,
    cache: Cache | None = None,
) -> list[Keyed]:
    """Give each target the source's shape keys."""
    names, routes, cache, results = source.clip().names, routes_for(model), cache or Cache(), []
    for target in targets:
        places, keys, report = placed(names, target.keys, Clash(clash), bases=()), dict(target.keys), ""
        if places:
            moved = transfer(source.only(list(places)).clip(), target.mesh, routes, replace(options, keys=True), cache)
            for (name, place), vertices in zip(places.items(), moved.deformed, strict=True):
                keys[place] = replace(source.keys[name], vertices=vertices)
            report = str(moved.report)
        results.append(
            Keyed(target.mesh, keys, summary(len(places), len(names) - len(places), target.mesh.name, report))
        )
    return results


def add_expressions(
    targets: list[KeySet],
    model: Model | str | Path = FACE_MODEL,
    clash: Clash = Clash.SKIP,
    options: Options = USUAL,
    names: list[str] | None = None,
) -> list[Keyed]:
    """Give each head the face model's expressions, or only the named ones."""
    routes, cache = routes_for(model), Cache()
    own = KeySet.of(expressions(routes))
    own, unmarked = own.only(names) if names else own, replace(own.mesh, landmarks=no_landmarks())
    for target in targets:
        if len(target.mesh.landmarks) not in (0, len(MARKED)):
            raise InputError(f"For expressions, {target.mesh.name} needs no landmarks or these: {', '.join(MARKED)}")
    return [
        transfer_keys(
            own if len(target.mesh.landmarks) else replace(own, mesh=unmarked), [target], routes, clash, options, cache
        )[0]
        for target in targets
    ]
