import json

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

from sparkgb import Booster, InputError, ModelFormatError
from sparkgb.core.model.importing import xgboost_json
from tests.core.model.importing.samples import LABELS, QUERIES, X, check_goes_on, frame, predictions, probes

CLOSE = {"rtol": 2e-5, "atol": 2e-5}
CODED = {"feature_types": ["q", "q", "q", "c"], "enable_categorical": True}
THREE = {"objective": "multi:softprob", "num_class": 3}


def fitted(params, label="real", x=X, **matrix):
    rows = xgboost.DMatrix(x, LABELS[label], nthread=1, **matrix)
    return xgboost.train({"max_depth": 4, "nthread": 1, "verbosity": 0} | params, rows, 4)


def imported(source, **options):
    return xgboost_json.read(bytes(source.save_raw("json")), **options)


def check_same(source, booster, explains=True, **matrix):
    x = probes(booster)
    assert_allclose(predictions(booster, x), source.predict(xgboost.DMatrix(x, nthread=1, **matrix)), **CLOSE)
    if explains:
        expected = source.predict(xgboost.DMatrix(X, nthread=1, **matrix), pred_contribs=True)
        assert_allclose(booster.contributions(X), expected, **CLOSE)


@pytest.mark.parametrize(
    ("params", "label", "loss"),
    [
        ({}, "real", {"name": "squared"}),
        ({"objective": "reg:absoluteerror"}, "real", {"name": "absolute"}),
        ({"objective": "reg:pseudohubererror", "huber_slope": 2.1}, "real", {"name": "huber", "delta": 2.1}),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.3}, "real", {"quantile": 0.3}),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "real", {"name": "quantiles"}),
        ({"objective": "count:poisson"}, "positive", {"name": "poisson"}),
        ({"objective": "reg:gamma"}, "positive", {"name": "gamma"}),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, "positive", {"power": 1.2}),
        ({"objective": "binary:logistic", "base_score": 0.2}, 2, {"name": "logistic"}),
        (THREE, 3, {"name": "softmax"}),
        (THREE | {"num_parallel_tree": 2, "subsample": 0.7}, 3, {"name": "softmax"}),
        (THREE | {"multi_strategy": "multi_output_tree"}, 3, {"name": "softmax"}),
        ({"booster": "dart", "rate_drop": 0.5}, "real", {"name": "squared"}),
        ({"tree_method": "exact", "gamma": 20}, "real", {"name": "squared"}),
        ({"gamma": 1e9}, "real", {"name": "squared"}),
    ],
    ids=str,
)
def test_it_predicts_explains_and_goes_on(params, label, loss):
    source = fitted(params, label)
    booster = imported(source)
    assert booster.loss.items() >= loss.items()
    check_same(source, booster, explains="multi_strategy" not in params)
    check_goes_on(booster, LABELS[label])


@pytest.mark.parametrize(
    ("objective", "label"),
    [("reg:logistic", 2), ("binary:logitraw", 2), ("reg:squaredlogerror", 3), ("survival:cox", "positive")],
)
def test_a_loss_that_we_lack_still_predicts(objective, label):
    source = fitted({"objective": objective}, label)
    assert imported(source).loss == {"name": "custom"}
    check_same(source, imported(source))


def test_softmax_over_two_classes_is_logistic():
    source = fitted(THREE | {"num_class": 2}, 2)
    assert_allclose(imported(source).predict(X), source.predict(xgboost.DMatrix(X)), **CLOSE)
    check_goes_on(imported(source), LABELS[2])


def test_ranking():
    source = fitted({"objective": "rank:ndcg"}, 3, qid=QUERIES)
    check_same(source, imported(source))
    check_goes_on(imported(source), LABELS[3], group=QUERIES)


@pytest.mark.parametrize(
    ("noise", "loss"), [("normal", "lognormal"), ("logistic", "loglogistic"), ("extreme", "custom")]
)
def test_survival(noise, loss):
    times, is_seen = LABELS["positive"], QUERIES % 4 > 0
    params = {"objective": "survival:aft", "aft_loss_distribution": noise, "aft_loss_distribution_scale": 0.7}
    source = fitted(params, label_lower_bound=times, label_upper_bound=np.where(is_seen, times, np.inf))
    booster = imported(source)
    assert booster.loss["name"] == loss
    check_same(source, booster)
    if loss != "custom":
        assert booster.loss["scale"] == 0.7
        check_goes_on(booster, times, censor=is_seen * 1.0)


@pytest.mark.parametrize("missing", [np.nan, 0.0, 3.0])
@pytest.mark.parametrize("most_one_hot", [1, 99])
def test_codes_and_missing_values(missing, most_one_hot):
    source = fitted({"max_cat_to_onehot": most_one_hot, "max_depth": 6}, missing=missing, **CODED)
    booster = imported(source, missing=missing)
    assert any(tree.missing_range or tree.with_missing for tree in booster.trees)
    check_same(source, booster, missing=missing, **CODED)


def test_a_missing_value_stays_so_for_the_imported_trees_alone():
    booster = imported(fitted({}, missing=0.0), missing=0.0)
    assert booster.trees[0].missing_range or booster.trees[0].with_missing
    check_goes_on(booster, LABELS["real"])


def test_categories_go_by_name():
    rows = frame()
    source = fitted({"max_depth": 6}, x=rows, enable_categorical=True)
    booster = imported(source)
    assert booster.schema.kinds == ("number", "text", "number", "number")
    expected = source.predict(xgboost.DMatrix(rows, enable_categorical=True))
    plain = rows.astype({"city": object, "size": float}).iloc[:, ::-1]
    assert_allclose(booster.predict(plain), expected, **CLOSE)
    assert np.array_equal(
        booster.predict(plain.assign(city="Pisa")), booster.predict(plain.assign(city=None))
    )
    assert xgboost_json.read(bytes(source.save_raw("ubj"))).to_json() == booster.to_json()


def test_names_that_xgboost_garbled_are_refused():
    rows = frame()
    rows["city"] = rows["city"].cat.rename_categories({"Bern": "Århus"})
    document = json.loads(fitted({}, x=rows, enable_categorical=True).save_raw("json"))
    with pytest.raises(InputError, match="'city'.* not ASCII"):
        xgboost_json.read(json.dumps(document | {"version": [3, 2, 0]}).encode())


@pytest.mark.parametrize(
    ("params", "label", "named"),
    [
        ({"booster": "gblinear"}, LABELS["real"], "gblinear"),
        ({"objective": "binary:hinge"}, LABELS[2], "binary:hinge"),
        ({}, X[:, 1:3], "multi-target"),
    ],
    ids=["gblinear", "hinge", "targets"],
)
def test_refusals_name_their_cause(params, label, named):
    with pytest.raises(InputError, match=named):
        imported(xgboost.train(params | {"nthread": 1}, xgboost.DMatrix(X, label), 1))


def test_damaged_files():
    source = fitted({})
    whole = [bytes(source.save_raw(kind)) for kind in ("json", "ubj")]
    damaged = [data[:size] for data in whole for size in (0, 1, 40, len(data) // 2, len(data) - 1)]
    for key, value in [
        ("left_children", 0),
        ("right_children", 10**6),
        ("split_indices", 4),
        ("sum_hessian", "x"),
    ]:
        document = json.loads(whole[0])
        document["learner"]["gradient_booster"]["model"]["trees"][0][key][1] = value
        damaged.append(json.dumps(document).encode())
    for data in [*damaged, b"{}", b"binf\x00"]:
        with pytest.raises(ModelFormatError, match="^.{20,150}$"):
            xgboost_json.read(data)


@pytest.mark.parametrize("rule", [{"missingRange": [1, 0]}, {"missingRange": [0]}, {"withMissing": [0]}])
def test_damaged_rules_in_our_own_format(rule):
    document = json.loads(imported(fitted({})).to_json())
    document["trees"][0] |= rule
    with pytest.raises(ModelFormatError, match=next(iter(rule))):
        Booster.from_json(json.dumps(document))
