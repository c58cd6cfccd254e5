"""A source that is only a skeleton: the pose that it is bound in, the models that know it, and its floor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from blender_addon.shared.stick_figure import stick_joints
from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip
from dilo_backend.errors import FitError, InputError
from dilo_backend.model.dilo import Model
from dilo_backend.registration.prepare import prepare
from dilo_backend.registration.rig.from_skin import rig_from_skin
from dilo_backend.registration.rig.rig import Rig

# In leg lengths: a rest pose whose soles are this near to the height zero stands on the floor.
ON_FLOOR = 0.1
# Otherwise the floor is where the lowest point is in this share of the frames, since captured feet sink in at times.
FLOOR_QUANTILE = 0.25


def recognised(models: list[Model], survey: Clip, cache: Cache) -> tuple[Model, Clip]:
    """Return the first model whose skeleton a stick figure has, and the survey with a rest pose in which it stands."""
    if not (rigged := [model for model in models if model.rigging]):
        raise InputError(f"{survey.name} is a skeleton with no mesh, which needs a model with one, such as 'body'")
    for clip in _rested(survey):
        for model in rigged:
            if cache(rig_from_skin, model.rigging, cache(prepare, clip.poses()[0]), cache):
                return model, clip
    kinds = " or ".join(dict.fromkeys(model.rigging.skeleton.name for model in rigged if model.rigging))
    raise FitError(
        f"The bones of {survey.name} are not those of a {kinds} that stands in its rest pose or its first frame. "
        "Give them the usual names, such as Hips, LeftUpperArm and LeftUpperLeg, or use a source with a mesh"
    )


def _rested(survey: Clip) -> Iterator[Clip]:
    """Some capture systems' rest pose has all bones along one axis, and their clips start in a T-pose instead."""
    yield survey
    assert survey.hints.skin
    first = survey.vertices[0]
    skin = replace(survey.hints.skin, vertices=first, joints=stick_joints(first))
    yield replace(survey, rest=first, hints=replace(survey.hints, skin=skin))


def bare_home(rig: Rig, frames: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return one pose (1, V, 3) of a stick figure that stands on its floor, at the place that it travels from.

    That is its rest pose if that stands at the height zero. Motion capture's is often around the origin, far from all
    the frames (S, V, 3).
    """
    rest, counted = rig.surface.mesh.vertices, ~rig.is_scenery
    if abs((rest[counted] @ up).min()) < ON_FLOOR * rig.leg_length * rig.surface.size:
        return rest[None]
    heights = (frames[:, counted] @ up).min(1)
    return frames[:1] + np.float32(np.quantile(heights, FLOOR_QUANTILE) - heights[0]) * up
