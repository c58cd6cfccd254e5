"""What the cache keeps about meshes, and how much."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError
from dilo_backend.transfer.pipeline import Transfer, transfer
from dilo_backend.transfer.placement import placement
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.creatures import beast, trot

DOG, HORSE = beast(legs=0.4, length=0.9, neck=0.15), beast(legs=0.75, length=1.0, neck=0.4)
TROT, STANDING = Clip(trot(DOG), DOG.faces, DOG.vertices), Mesh(HORSE.vertices, HORSE.faces)


@pytest.mark.parametrize("model", ["body", "none"])
def test_another_clip_on_renamed_moved_and_scaled_meshes_works_nothing_out_again(model, walker, still):
    source, target = (walker, still) if model == "body" else (TROT, STANDING)
    routes, cache = routes_for(model), Cache()
    first_frame = source.vertices[:1]
    first = Transfer(routes, replace(source, vertices=source.vertices[5:8]), target, cache=cache)
    other = Clip(source.vertices[5:8] * 0.3 - 2, source.faces, source.rest * 0.3 - 2, "another")
    second = Transfer(routes, other, Mesh(target.vertices * 7 + (30, 1, 2), target.faces, "one more"), cache=cache)
    assert second.route(first_frame).binding is first.route(first_frame).binding
    wanted = first(source.vertices[5:8]).vertices * 7 + (30, 1, 2)
    np.testing.assert_allclose(second(other.vertices).vertices, wanted, atol=2e-3)


def test_a_mesh_that_was_edited_even_in_place_is_a_new_one():
    cache, mesh = Cache(), Mesh(HORSE.vertices, HORSE.faces)
    placement(mesh, cache)
    assert not placement(replace(mesh, vertices=mesh.vertices + 1), cache).is_home
    mesh.vertices[0] += 0.001
    np.testing.assert_array_equal(placement(mesh, cache).home, mesh.vertices)


def test_a_stray_vertex_hides_no_edit_and_a_remote_place_is_no_home():
    cache, stray = Cache(), np.vstack([HORSE.vertices, (1e6, 0, 0)])
    placement(Mesh(stray, HORSE.faces), cache)
    stray[0] += 0.01
    assert placement(Mesh(stray, HORSE.faces), cache).is_home
    far = placement(Mesh(HORSE.vertices + 1e4, HORSE.faces), cache).home
    assert placement(Mesh(far - 1e4, HORSE.faces), cache).is_home


def test_a_remembered_refusal_names_the_mesh_as_it_is_called_now(body_model):
    cache = Cache()
    for name in ("mare", "stallion"):
        with pytest.raises(FitError, match=f"{name} does not fit"):
            transfer(replace(TROT, name=name), Mesh(TROT.rest, TROT.faces), body_model, cache=cache)


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_what_was_used_longest_ago_makes_room_by_its_bytes(zeros):
    made, cache = [], Cache(budget=int(2.5 * zeros(10**6).nbytes))

    def make(name):
        made.append(name)
        return {"a view keeps the whole alive": zeros(10**6)[:1]}

    for name in "abacab":
        cache(make, name)
    assert made == list("abcb")
