from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import shap

from sparkgb import InputError
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.importing import lightgbm_text
from tests.core.model.export import cases
from tests.core.model.export.cases import CASES
from tests.core.model.export.runtimes import assert_agree, expected_of_lightgbm, for_lightgbm, in_lightgbm
from tests.data import messy, train

REFUSALS = {
    "calibrated_forest": "a forest's calibration.* before calibrate",
    "quantiles": "several quantiles.* unset quantileProbabilities",
    "calibrated_quantiles": "several quantiles",
    "missing_statistics": "missing values of 'user' from unseen ones.* categoryStatistics='none'",
    "missing_in_sets": "missing values of 'town' from unseen ones",
    "two_is_missing": "cannot take 2 for a missing value",
    "pair_statistics": "the pair 'user' x 'aisle'; set categoryStatistics='columns'",
    "statistics_of_numbers": "the pair 'user' x 'aisle'",
}


def loaded(booster):
    return lightgbm.Booster(model_str=booster.to_lightgbm())


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_lightgbm_predicts_as_we_do(name):
    booster, rows = CASES[name]()
    assert_agree(in_lightgbm(booster.to_lightgbm(), booster, rows), expected_of_lightgbm(booster, rows))


@pytest.mark.parametrize("name", REFUSALS)
def test_what_it_cannot_hold_is_refused(name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        CASES[name]()[0].to_lightgbm()


def test_a_plain_matrix_holds_small_whole_categories_and_no_others():
    booster, rows = cases.vector()
    matrix = np.column_stack(rows.columns[:4])
    assert_agree(loaded(booster).predict(matrix), booster.predict(matrix))
    with pytest.raises(InputError, match=r"slot 'f0'.* categoricalCols"):
        cases.of_stumps(Schema(1, categorical=(0,)), [(0, ("0.5",))]).to_lightgbm()


@pytest.mark.parametrize("name", ["odd_text", "poisson", "forest"])
def test_the_model_survives_lightgbms_own_save(name, tmp_path):
    booster, rows = CASES[name]()
    loaded(booster).save_model(tmp_path / "model.txt")
    again = lightgbm.Booster(model_file=tmp_path / "model.txt")
    assert_agree(again.predict(for_lightgbm(booster, rows)), booster.predict(rows))


@pytest.mark.parametrize("name", ["two_classes", "column_statistics", "zero_is_missing"])
def test_we_can_import_what_we_export(name):
    booster, rows = CASES[name]()
    assert_agree(lightgbm_text.read(booster.to_lightgbm().encode()).predict(rows), booster.predict(rows))


def weighted():
    return train(cases.changed(messy(), weight=0.1 + np.arange(600) % 7 / 3)), cases.new_rows()


def with_only_covers():
    booster, rows = cases.two_classes()
    return replace(booster, trees=tuple(replace(own, leaf_weight=None) for own in booster.trees)), rows


@pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
@pytest.mark.parametrize(
    ("make", "tolerance"),
    [
        *(
            (CASES[name], 1e-9)
            for name in ("two_classes", "adaboost", "forest", "ranker", "odd_text", "vector")
        ),
        *((make, 1e-6) for make in (weighted, with_only_covers)),  # LightGBM's weights are whole numbers
    ],
)
def test_shap_gives_our_contributions(make, tolerance):
    booster, rows = make()
    explainer, ours = shap.TreeExplainer(loaded(booster)), booster.contributions(rows)
    theirs = explainer.shap_values(for_lightgbm(booster, rows))
    assert np.moveaxis(theirs, 1, -1) == pytest.approx(ours[..., :-1], abs=tolerance)
    assert explainer.expected_value == pytest.approx(ours[0, ..., -1], abs=tolerance)


def test_with_statistics_shap_has_our_bias_and_our_sum():
    booster, rows = cases.column_statistics()
    theirs = loaded(booster).predict(for_lightgbm(booster, rows), pred_contrib=True).reshape(len(rows), 3, -1)
    assert_agree(theirs[..., -1], booster.contributions(rows)[..., -1])
    assert_agree(theirs.sum(axis=2), booster.scores(rows))
