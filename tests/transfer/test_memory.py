"""What is remembered about meshes, and how much."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import FitError
from dilo_backend.registration import register, stored
from dilo_backend.registration.fit import Fits
from dilo_backend.transfer.pipeline import Transfer, transfer
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.creatures import beast, trot

DOG, HORSE = beast(legs=0.4, length=0.9, neck=0.15), beast(legs=0.75, length=1.0, neck=0.4)
TROT, STANDING = Clip(trot(DOG), DOG.faces, DOG.vertices), Mesh(HORSE.vertices, HORSE.faces)


@pytest.mark.parametrize("model", ["body", "none"])
def test_another_clip_on_renamed_moved_and_scaled_meshes_works_nothing_out_again(model, walker, still):
    source, target = (walker, still) if model == "body" else (TROT, STANDING)
    routes, cache = routes_for(model), Cache()
    first = Transfer(routes, source, target, cache=cache)
    other = Clip(source.vertices[5:8] * 0.3 - 2, source.faces, source.rest * 0.3 - 2, "another")
    second = Transfer(routes, other, Mesh(target.vertices * 7 + (30, 1, 2), target.faces, "one more"), cache=cache)
    assert second.route.carry is first.route.carry
    wanted = first(source.vertices[5:8]).vertices * 7 + (30, 1, 2)
    np.testing.assert_allclose(second(other.vertices).vertices, wanted, atol=2e-3)


def test_a_mesh_that_was_edited_even_in_place_is_a_new_one():
    cache, mesh = Cache(), Mesh(HORSE.vertices, HORSE.faces)
    cache.placement(mesh)
    assert not cache.placement(replace(mesh, vertices=mesh.vertices + 1)).is_home
    mesh.vertices[0] += 0.001
    np.testing.assert_array_equal(cache.placement(mesh).home, mesh.vertices)


def test_a_stray_vertex_hides_no_edit_and_a_remote_place_is_no_home():
    cache, stray = Cache(), np.vstack([HORSE.vertices, (1e6, 0, 0)])
    cache.placement(Mesh(stray, HORSE.faces))
    stray[0] += 0.01
    assert cache.placement(Mesh(stray, HORSE.faces)).is_home
    far = cache.placement(Mesh(HORSE.vertices + 1e4, HORSE.faces)).home
    assert cache.placement(Mesh(far - 1e4, HORSE.faces)).is_home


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


def test_a_later_run_searches_for_nothing_and_gives_the_same(walker, still, walked, body_model, monkeypatch):
    monkeypatch.setattr(register, "_search", lambda *_: pytest.fail("searched again"))
    np.testing.assert_array_equal(transfer(walker, still, body_model).vertices, walked.vertices)


def test_stored_searches_are_few_and_told_apart_and_a_bad_cache_is_no_error(body_model, monkeypatch, tmp_path):
    monkeypatch.setenv("DILO_CACHE", str(tmp_path))
    monkeypatch.setattr(stored, "MAX_FILES", 2)
    searches = iter(range(100))

    def found(value, model=body_model):
        return stored.stored(lambda: (Fits(*torch.ones(5, 1)), next(searches)), model, torch.tensor([value]))[1]

    other = copy.deepcopy(body_model)
    other.shape_mean += 1
    assert [found(1), found(1), found(2), found(2, other)] == [0, 0, 1, 2]
    files = list(tmp_path.rglob("*.json"))
    assert len(files) == 2
    for file in files:
        file.write_text('{"fit": [')
    assert [found(2), found(2)] == [3, 3]
    monkeypatch.setenv("DILO_CACHE", str(files[0] / "no folder"))
    assert [found(2), found(2)] == [4, 5]
