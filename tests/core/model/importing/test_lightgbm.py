import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparkgb import InputError, ModelFormatError
from sparkgb.core.model.importing import lightgbm_text
from tests.core.model.importing.samples import LABELS, QUERIES, X, check_goes_on, frame, predictions, probes

CLOSE = {"rtol": 1e-12, "atol": 1e-12}
USUAL = {"num_leaves": 12, "num_threads": 1, "verbose": -1, "min_data_per_group": 5, "min_data_in_leaf": 5}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
THREE = {"objective": "multiclass", "num_class": 3}


def fitted(params, label=LABELS["real"], x=X, rounds=4, **dataset):
    return lightgbm.train(USUAL | params, lightgbm.Dataset(x, label, **dataset), rounds)


def imported(source, *options):
    return lightgbm_text.read(source.model_to_string().encode(), *options)


def check_same(source, booster, scale=1.0):
    x = probes(booster)
    assert_allclose(predictions(booster, x), source.predict(x, num_threads=1), **CLOSE)
    expected = source.predict(X, pred_contrib=True, num_threads=1) * scale
    assert_allclose(booster.contributions(X).reshape(len(X), -1), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("params", "label", "loss"),
    [
        ({}, "real", {"name": "squared"}),
        ({"objective": "l1"}, "real", {"name": "absolute"}),
        ({"objective": "huber", "alpha": 2.5}, "real", {"name": "huber", "delta": 2.5}),
        ({"objective": "quantile", "alpha": 0.3}, "real", {"name": "quantile", "quantile": 0.3}),
        ({"objective": "poisson"}, "positive", {"name": "poisson"}),
        ({"objective": "gamma"}, "positive", {"name": "gamma"}),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2}, "positive", {"power": 1.2}),
        ({"objective": "binary"}, 2, {"name": "logistic"}),
        ({"objective": "binary", "sigmoid": 0.6}, 2, {"name": "logistic"}),
        ({"objective": "cross_entropy"}, 2, {"name": "logistic"}),
        (THREE, 3, {"name": "softmax"}),
        (THREE | FOREST, 3, {"name": "softmax"}),
        (FOREST, "real", {"name": "squared"}),
        ({"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}, "real", {"name": "squared"}),
        ({"zero_as_missing": True}, "real", {"name": "squared"}),
        ({"use_missing": False}, "real", {"name": "squared"}),
        ({"min_gain_to_split": 1e9}, "real", {"name": "squared"}),
    ],
    ids=str,
)
def test_it_predicts_explains_and_goes_on(params, label, loss):
    source = fitted(params, LABELS[label])
    booster = imported(source)
    assert booster.loss.items() >= loss.items() and booster.schema.names is None
    # LightGBM explains the plain sum of its trees.
    check_same(source, booster, params.get("sigmoid", 0.25 if "bagging_freq" in params else 1.0))
    check_goes_on(booster, LABELS[label])


@pytest.mark.parametrize("objective", ["fair", "mape", lambda f, rows: (f - rows.get_label(), f * 0 + 1)])
def test_a_loss_that_we_lack_still_predicts(objective):
    source = fitted({"objective": objective})
    assert imported(source).loss == {"name": "custom"}
    check_same(source, imported(source))


def test_ranking():
    source = fitted({"objective": "lambdarank"}, LABELS[3], group=np.bincount(QUERIES))
    check_same(source, imported(source))
    check_goes_on(imported(source), LABELS[3], group=QUERIES)


@pytest.mark.parametrize("params", [{}, {"zero_as_missing": True}, {"max_cat_to_onehot": 99}], ids=str)
def test_categories_by_code(params):
    source = fitted(params, categorical_feature=[3])
    assert any(tree.categories for tree in imported(source).trees)
    check_same(source, imported(source))


def test_categories_go_by_name():
    rows = frame()
    rows["city"] = rows["city"].cat.rename_categories({"Bern": "Århus"})
    source = fitted({}, x=rows)
    rows["city"] = rows["city"].cat.rename_categories({"Oslo": "unseen"})
    plain = rows.astype({"city": object, "size": float}).iloc[:, ::-1]
    assert_allclose(imported(source).predict(plain), source.predict(rows), **CLOSE)


def test_ordered_categories_must_be_named():
    rows = frame()
    rows["city"] = rows["city"].cat.as_ordered()
    source = fitted({}, x=rows)
    with pytest.raises(InputError, match="pandasCategories"):
        imported(source)
    with pytest.raises(InputError, match="'town' is not one"):
        imported(source, ["town", "size"])
    assert_allclose(imported(source, ["size", "city"]).predict(rows), source.predict(rows), **CLOSE)


def test_a_tree_deeper_than_we_grow():
    x = np.eye(50).repeat(5, axis=0)
    source = fitted({"num_leaves": 50}, np.arange(50.0).repeat(5), x, rounds=1)
    booster = imported(source)
    assert booster.trees[0].depth > 30
    assert_allclose(booster.predict(x), source.predict(x), **CLOSE)
    assert_allclose(booster.contributions(x[::5]), source.predict(x[::5], pred_contrib=True), atol=1e-4)


def test_importances_are_the_shares_of_lightgbms():
    source = fitted({})
    gains = source.feature_importance("gain")
    assert_allclose(list(imported(source).importances().values()), gains[gains > 0] / gains.sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"linear_tree": True}, "linear leaves"),
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "multiclassova", "num_class": 2}, "one-vs-all"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
    ids=str,
)
def test_refusals_name_their_cause(params, named):
    with pytest.raises(InputError, match=named):
        imported(fitted(params, LABELS[2]))


def test_damaged_files():
    text = fitted({}, categorical_feature=[3]).model_to_string()
    damaged = [text[:size] for size in (0, 4, 200, text.index("Tree=3"), len(text) - 100)]
    damaged += [
        text.replace(f"\n{key}=", f"\n{key}=1 ", 1) for key in ("left_child", "leaf_value", "threshold")
    ]
    damaged += [text.replace(f"\n{key}=", f"\n{key}=99", 1) for key in ("split_feature", "max_feature_idx")]
    for data in damaged:
        with pytest.raises(ModelFormatError, match="^.{20,150}$"):
            lightgbm_text.read(data.encode())
    assert lightgbm_text.read(text.replace("\n", "\r\n").encode()).rounds == 4
