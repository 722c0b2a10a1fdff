import itertools
import json
import math
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from sparkgb import Booster, InputError, ModelFormatError
from sparkgb.core.boost import checkpoint
from tests.data import FEATURES, as_vectors, messy, run, train

SAVED = Path(__file__).parents[2] / "saved"
KINDS = {
    "regression": (0, {}),
    "binary": (2, {}),
    "softmax": (3, {}),
    "forest": (3, {"method": "forest", "bootstrap": True}),
    "adaboost": (3, {"method": "adaboost"}),
}


@pytest.fixture(params=KINDS)
def booster(request):
    classes, settings = KINDS[request.param]
    return train(messy(classes=classes), bool(classes), rounds=3, max_depth=4, **settings)


def test_json_round_trips(booster):
    again = Booster.from_json(booster.to_json())
    assert again.to_json() == booster.to_json()
    np.testing.assert_array_equal(again.predict(messy(seed=1)), booster.predict(messy(seed=1)))


def test_the_predictor_gives_the_scores_that_training_saw():
    table = messy(rows=30000)
    booster, progress = run(table, max_bins=300)
    error = booster.predict(table) - table["label"].to_numpy()
    assert math.fsum(0.5 * error * error) / len(table) == pytest.approx(progress.objective[-1], rel=1e-15)


def test_every_form_of_input_predicts_the_same():
    table = messy()
    booster, frame = train(table), table.to_pandas()
    expected = booster.predict(table)
    for same in (
        frame[frame.columns[::-1]],
        frame.astype({"town": "category", "count": "Int64"}),
        frame[FEATURES].to_numpy(),
    ):
        np.testing.assert_array_equal(booster.predict(same), expected)
    assert booster.predict(table.slice(0, 0)).shape == (0,)
    x = frame[["b", "count"]].to_numpy()
    booster = train(as_vectors(x, table["label"], [False] * len(x)))
    for same in (sparse.csc_matrix(x), pd.DataFrame(x), x.tolist()):
        np.testing.assert_array_equal(booster.predict(same), booster.predict(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(["b"]), "'b' is missing"),
        (lambda table: table.set_column(1, "b", table["b"].cast(pa.string())), "'b' is of type text"),
        (lambda table: np.zeros((2, 5)), "4 columns"),
    ],
)
def test_input_that_does_not_fit_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        train(messy()).predict(change(messy()))


def expected_value(tree, row, present, node=0):
    feature, left = tree.feature[node], tree.left[node]
    if feature < 0:
        return tree.weight * tree.value[node]
    if feature not in present:
        return (
            sum(
                tree.node_weights[child] * expected_value(tree, row, present, child)
                for child in (left, left + 1)
            )
            / tree.node_weights[node]
        )
    value, goes_left = row[FEATURES[feature]], tree.missing_left[node]
    if node in tree.categories:
        goes_left ^= value in tree.categories[node]
    elif value is not None:
        goes_left = value <= tree.threshold[node]
    return expected_value(tree, row, present, left + (not goes_left))


def test_contributions_are_brute_force_shapley_values(booster):
    table = messy(rows=40, seed=3)
    found = booster.contributions(table).reshape(40, len(booster.start), 5)
    np.testing.assert_allclose(found.sum(axis=2), booster.scores(table).reshape(40, -1), atol=1e-12)
    for row, own in zip(table.to_pylist(), found, strict=True):
        worth = {}
        for present in (subset for size in range(5) for subset in itertools.combinations(range(4), size)):
            values = np.concatenate([expected_value(tree, row, present) for tree in booster.trees])
            worth[frozenset(present)] = values.reshape(-1, len(booster.start)).sum(axis=0)
        expected = np.zeros((4, len(booster.start)))
        for order in itertools.permutations(range(4)):
            for place, feature in enumerate(order):
                expected[feature] += (
                    worth[frozenset(order[: place + 1])] - worth[frozenset(order[:place])]
                ) / 24
        np.testing.assert_allclose(own[:, :4], expected.T, atol=1e-10)


def test_a_damaged_model_is_refused_or_still_predicts(booster):
    text, table, chance = booster.to_json(), messy(rows=20), random.Random(0)
    for cut in (0, 10, len(text) // 2, len(text) - 1):
        with pytest.raises(ModelFormatError, match="cut short"):
            Booster.from_json(text[:cut])
    refused = 0
    for _ in range(400):
        part = document = json.loads(text)
        while True:
            key = chance.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not (isinstance(part[key], dict | list) and part[key] and chance.random() < 0.85):
                break
            part = part[key]
        part[key] = chance.choice([-1, 0, 3, 10**30, -2, 0.5, math.nan, None, "x", [], {}, [0, 99], True])
        try:
            edited = Booster.from_json(json.dumps(document))
            assert len(edited.predict(table)) == len(edited.contributions(table)) == 20
        except (ModelFormatError, InputError):
            refused += 1
    assert refused > 250


def test_a_newer_format_says_to_upgrade(booster):
    with pytest.raises(ModelFormatError, match="version 3.*upgrade"):
        Booster.from_json(booster.to_json().replace('"version":2', '"version":3'))


def test_files_of_format_1_still_open():
    text = (SAVED / "model-1.json").read_text().strip()
    booster = Booster.from_json(text)
    cases = json.loads((SAVED / "model-1-predictions.json").read_text())
    assert booster.predict(pa.Table.from_pylist(cases["rows"])).tolist() == cases["probabilities"]
    (resumed,) = checkpoint.read((SAVED / "checkpoint-1.jsonl").read_text().splitlines()).values()
    assert resumed.booster.to_json() == booster.to_json() and len(resumed.objective) == booster.rounds + 1


def test_a_booster_needs_no_pyspark():
    script = f"""
import sys
sys.modules["pyspark"] = None
import sparkgb.core.boost.local
from sparkgb import Booster
booster = Booster.from_json(open({str(SAVED / "model-1.json")!r}).read())
print(booster.predict([[0.1, 1.0, 2, "town 3"]]).sum().round(9))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.0\n"


def test_the_bias_is_the_mean_score_of_the_training_rows():
    table, weight = messy(3000), 1.0 + np.arange(3000) % 3
    table = table.set_column(4, "label", [(table["label"].to_numpy() > 4) * 1.0]).append_column(
        "weight", [weight]
    )
    booster = train(table, True, rounds=30, sample_rate=0.7)
    mean = np.average(booster.scores(table), weights=weight)
    assert booster.contributions(table.slice(0, 1))[0, -1] == pytest.approx(mean, abs=1e-9)
    older = replace(booster, trees=tuple(replace(tree, leaf_weight=None) for tree in booster.trees))
    assert older.contributions(table.slice(0, 1))[0, -1] > mean + 0.5  # which goes by the hessians
