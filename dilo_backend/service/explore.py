"""The requests that use a model for other ends than a transfer. docs/protocol.md lists their fields."""

from blender_addon.shared.wire import Message
from dilo_backend.analysis import vary
from dilo_backend.analysis.codes import decode
from dilo_backend.cache import Cache
from dilo_backend.errors import InputError
from dilo_backend.model.dilo import Model
from dilo_backend.registration.meshes import registration_of
from dilo_backend.service.fields import field, mesh_in
from dilo_backend.transfer.morph import blended, morphed

# Limbs swing through arcs, which need several steps. A build changes almost in a straight line.
POSE_STEPS, SHAPE_STEPS = 9, 2
MAX_SAMPLES = 64
# As `dilo explain` has them.
REGIONS, REMOVALS = 24, 1000


def blend(model: Model, request: Message, cache: Cache) -> Message:
    first, second = (registration_of(model, [mesh_in(request, side)], cache) for side in ("target", "source"))
    return {"vertices": blended(model, first, second, POSE_STEPS, SHAPE_STEPS)}


def sample(model: Model, request: Message, cache: Cache) -> Message:
    code, count, seed = field(request, "vary", str), field(request, "count", int), field(request, "seed", int)
    if code not in ("deformation", "shape", "both") or not 0 < count <= MAX_SAMPLES or not 0 <= seed < 2**32:
        raise InputError(f"Sampling varies the deformation, the shape or both, 1 to {MAX_SAMPLES} times, by a seed")
    like = registration_of(model, [mesh_in(request, "target")], cache) if "target" in request else None
    base = like.fit if like else vary.typical(model)
    drawn = vary.varying(code, vary.sampled(model, base, count, seed), base)
    if like:
        return {"vertices": morphed(model, like, drawn.deformation, drawn.shape)}
    return {"vertices": decode(model, drawn).numpy(), "faces": model.detail.faces}


def attention(model: Model, request: Message, cache: Cache) -> Message:
    from dilo_backend.analysis.explain import explain  # Matplotlib would slow every start.

    explanation = cache(explain, model, mesh_in(request, "target"), REGIONS, REMOVALS, 0)
    return {encoder: explanation.colours(encoder) for encoder in explanation.importance}
