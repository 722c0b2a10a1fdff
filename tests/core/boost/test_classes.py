import numpy as np
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import mean_squared_error

from sparkgb import InputError
from tests.data import messy, of_matrix, run, train


def table_of(training, validation):
    labels = training + validation
    held = [False] * len(training) + [True] * len(validation)
    return pa.table({"x": [float(label == "a") for label in labels], "label": labels, "validation": held})


@pytest.mark.parametrize("method", ["boosting", "adaboost"])
@pytest.mark.parametrize("metric", ["loss", "error", "auc"])
def test_one_training_class_gives_a_constant_model_with_validation_rows_too(method, metric):
    table = table_of(["a"] * 9, ["a", "b"])
    assert train(table, True, method=method, metric=metric).predict(table).tolist() == [[1.0]] * 11


def test_validation_rows_of_an_unknown_class_are_errors():
    _, progress = run(table_of(["a", "b"] * 20, ["a", "b", "b", "c"]), True, metric="error")
    assert progress.validation[-1] == 0.25
    with pytest.raises(InputError, match="'validation' marks only rows of classes that no training row has"):
        train(table_of(["a", "b"] * 20, ["c"]), True)


def test_entropy_trees_are_scikit_learns():
    random = np.random.default_rng(0)
    x = random.integers(0, 30, (2000, 3)) * 1.0
    y = (x @ [1, 2, 3] + random.normal(0, 20, 2000)) // 45 % 3
    found = {}
    for criterion in ("gini", "entropy"):
        ours = train(
            of_matrix(x, y), True, method="forest", rounds=1, max_depth=3, uses_entropy=criterion == "entropy"
        )
        theirs = RandomForestClassifier(
            1, criterion=criterion, max_depth=3, bootstrap=False, max_features=None
        )
        found[criterion] = ours.predict(x)
        np.testing.assert_allclose(found[criterion], theirs.fit(x, y).predict_proba(x), atol=1e-12)
    assert not np.allclose(*found.values())


def test_a_forests_history_is_that_of_the_trees_so_far():
    table, settings = messy(), {"method": "forest", "bootstrap": True, "feature_subset": "all"}
    history = run(table, rounds=5, **settings)[1].objective
    smaller = train(table, rounds=2, **settings)
    assert history[2] == pytest.approx(mean_squared_error(table["label"], smaller.predict(table)) / 2)
