from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sparkgb import Booster
from sparkgb.core.base.packing import pack, unpack
from sparkgb.ml.by_group import packed
from sparkgb.ml.by_group.in_tasks import Group, share_out
from tests.data import messy, of_matrix, purchases, train

SAVED = Path(__file__).parent.parent.parent / "saved"


def on_feature_127():
    x = np.zeros((50, 128))
    x[:, -1] = np.arange(50)
    return train(of_matrix(x, x[:, -1]))


BOOSTERS = {
    "categories": lambda: train(messy()),
    "no trees": lambda: replace(train(messy()), trees=()),
    "no splits": lambda: train(messy(), max_depth=0),
    "forest": lambda: train(messy(classes=3), True, method="forest"),
    "statistics": lambda: train(purchases(3000)),
    "many features": on_feature_127,
    "format 1": lambda: Booster.from_json((SAVED / "model-1.json").read_text()),
}


@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_packed_booster_loses_nothing(kind):
    booster = BOOSTERS[kind]()
    arrays = unpack(bytearray(pack(packed.pack_booster(booster))))
    assert packed.unpack_booster(arrays).to_json() == booster.to_json()


def test_an_imported_initial_model_keeps_its_rules():
    booster = train(messy())
    trees = (tree.with_rules((0.0, 0.0), sorted(tree.categories)) for tree in booster.trees)
    booster = replace(booster, trees=tuple(trees))
    assert "missingRange" in booster.to_json() and "withMissing" in booster.to_json()
    assert packed.unpack_booster(packed.pack_booster(booster)).to_json() == booster.to_json()


def test_tasks_get_even_shares_of_uneven_groups():
    groups = [Group("", 1, size) for size in [10**7] * 2 + [10**5] * 88]
    assert sorted(np.bincount(share_out(groups, slots=2))) == [1, 1, 44, 44]
    assert share_out(groups[:2], slots=8) == [0, 1]
