import numpy as np
import pytest

from dilo_backend.analysis.evaluation.pairs import Names
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import split_groups
from tests.commands import dilo, refusal


@pytest.mark.parametrize(
    ("kind", "poses", "vertices", "trained", "held_out"),
    [
        pytest.param("smpl-npt", 8, 6890, (16, 16 * 4), (14, 14 * 8), marks=pytest.mark.anny),
        ("smal", 6, 3889, (29, 29 * 4), (12, 12 * 6)),
        pytest.param("coma", 17, 5023, (10, 162), (2, 34), marks=pytest.mark.anny),
    ],
)
def test_a_stand_in_has_the_papers_sizes_and_split(tmp_path, kind, poses, vertices, trained, held_out):
    dilo("dataset", "-o", tmp_path, "--kind", kind, "--poses", poses)
    groups = Groups(tmp_path)
    split = split_groups(groups)
    assert groups.vertex_count == vertices and groups.mesh(0).used.all()
    assert [(len(groups.identities_of(rows)), len(rows)) for rows in vars(split).values()] == [trained, held_out]
    assert Names(groups, np.arange(len(groups.owners))).are_shared()
    assert groups.sizes.std() > 0.02 * groups.sizes.mean()
    assert np.abs(np.diff(groups.read(0).vertices, axis=0)).max((1, 2)).min() > 0.002


def test_a_stand_in_takes_no_number_of_identities(tmp_path):
    assert "leave out --identities" in refusal("dataset", "-o", tmp_path, "--kind", "smal", "--identities", 3)
