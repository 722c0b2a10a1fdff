"""Names on SHAP values, reasons, importances over a DataFrame, and the plots of them."""

from io import BytesIO

import numpy as np
import pytest
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pytest import approx
from sklearn.metrics import roc_auc_score

from sparkgb import GBTClassifier, GBTRegressor, InputError
from sparkgb.core.data.features import Sparse, from_numbers
from sparkgb.ml.estimators.kinds import model_of
from tests.data import FEATURES, messy
from tests.frames import to_frame
from tests.ml.estimators.test_tasks import TASKS, without_spark


@pytest.fixture(scope="module")
def coded(spark):
    """A classifier of vectors, in which the town and the label are an indexer's codes."""
    rows = (
        to_frame(spark, messy(classes=3))
        .dropna()
        .selectExpr("b", "town", "concat('class ', int(label)) AS name")
    )
    rows = StringIndexer(inputCols=["town", "name"], outputCols=["code", "label"]).fit(rows).transform(rows)
    rows = VectorAssembler(inputCols=["b", "code"], outputCol="features").transform(rows).cache()
    yield rows, GBTClassifier(maxIter=8, contributionsCol="shap", reasonsCol="why").fit(rows)
    rows.unpersist()


def of_table(kind, table, **params):
    return model_of(without_spark(kind(**params) if isinstance(kind, type) else kind, table))


@pytest.mark.floor
def test_contributions_and_reasons_go_by_names_and_not_by_codes(coded):
    rows, model = coded
    scored = model.transform(rows)
    classes = rows.schema["label"].metadata["ml_attr"]["vals"]
    names = [slot["name"] for slot in scored.schema["shap"].metadata["ml_attr"]["attrs"]["numeric"]]
    assert names == [f"{own}: {name}" for own in classes for name in ("b", "code", "(bias)")]
    for row in scored.take(30):
        b, code, _ = row.shap.toArray().reshape(3, 3)[int(row.prediction)]
        expected = [("b", repr(row.b), b), ("code", row.town, code)]
        assert list(map(tuple, row.why)) == sorted(expected, key=lambda reason: -abs(reason[2]))


def test_reasons_spell_dates_booleans_and_gaps(spark):
    rows = spark.range(90, numPartitions=1).selectExpr(
        "date_add(DATE '2024-02-28', int(id % 3)) AS day",
        "id % 2 = 0 AS even",
        "IF(id % 5 = 0, NULL, 1) AS gap",
        "0 AS idle",
        "id % 3 * 100 + id % 2 * 30 + IF(id % 5 = 0, 9, 0) AS label",
    )
    model = GBTRegressor(featuresCols=rows.columns[:4], maxIter=20, reasonsCol="why", numReasons=9).fit(rows)
    found = [(reason.feature, reason.value) for reason in model.transform(rows).first().why]
    assert found == [("day", "2024-02-28"), ("even", "true"), ("gap", None)]
    assert (
        GBTRegressor(featuresCols=["idle"], maxIter=1, reasonsCol="why").fit(rows).transform(rows).first().why
        == []
    )


def test_shap_importances_are_the_mean_absolute_values(spark, coded):
    table = messy().append_column("w", [np.arange(600) % 3 * 1.0])
    model = of_table(GBTRegressor, messy(), maxIter=5)
    model.set(model.weightCol, "w")
    expected = np.average(np.abs(model.booster.contributions(table)), axis=0, weights=table["w"])
    found = model.shapImportances(to_frame(spark, table).drop("label").repartition(3))
    assert found == approx(dict(zip(FEATURES, expected, strict=False)))
    assert list(found.values()) == sorted(found.values(), reverse=True)
    with pytest.raises(InputError, match="no rows"):
        coded[1].shapImportances(coded[0].limit(0))


def test_permutation_importances_do_not_care_how_the_rows_are_sorted(spark):
    table = messy(4000, seed=1)
    model, label = of_table(GBTRegressor, messy(3000), maxIter=20), table["label"].to_numpy()
    found = model.permutationImportances(to_frame(spark, table).repartitionByRange(8, "town", "b"), "mae")
    order = np.random.default_rng(0).permutation(4000)
    for place, name in enumerate(FEATURES):
        errors = (
            model.booster.predict(own) - label
            for own in (table, table.set_column(place, name, table[name].take(order)))
        )
        usual, shuffled = (np.abs(own).mean() for own in errors)
        assert found[name] == approx(shuffled - usual, rel=0.15)
    with pytest.raises(InputError, match="metric must be one of loss, rmse, mae, mape here, not 'auc'"):
        model.permutationImportances(to_frame(spark, table), "auc")


@pytest.mark.parametrize(("task", "first"), [("ranking", "b"), ("survival", "a")])
def test_permutation_importances_of_other_tasks(spark, task, first):
    estimator, table = TASKS[task]
    model = estimator._copyValues(of_table(estimator.copy().setMaxIter(10), table))
    found = model.permutationImportances(to_frame(spark, table).repartition(3))
    assert found[first] > 0.02 and found.keys() == model.importances().keys()


def test_a_column_of_sparse_rows_is_replaced_and_put_back():
    random = np.random.default_rng(0)
    x = random.normal(size=(5, 30)) * (random.random((5, 30)) < 0.3)
    features = from_numbers(x.copy(), 5, ()).as_sparse()
    for feature in range(5):
        with features.reordered(feature, order := random.permutation(30)):
            assert isinstance(features.numbers, Sparse)
            found = features.columns(np.arange(5))
        assert (found == np.where(np.arange(5)[:, None] == feature, x[:, order], x)).all()
    assert (features.columns(np.arange(5)) == x).all()


def labels_of(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_plots_speak_of_classes_and_categories_by_name(coded):
    plots, (rows, model) = pytest.importorskip("sparkgb.plots"), coded
    row = model.transform(rows).first()
    figures = [
        plots.waterfall(model, row.features),
        plots.partial_dependence(model, rows, "code", "class 1"),
        plots.tree(model, next(at for at, own in enumerate(model.booster.trees) if own.categories), depth=9),
        plots.importances(model, "permutation", data=rows),
    ]
    waterfall, dependence, tree, _ = (figure.savefig(BytesIO()) or figure.axes[0] for figure in figures)
    assert f"code = {row.town}" in labels_of(waterfall.yaxis)
    assert waterfall.get_title().endswith(f": {max(row.probability):.1%}")
    assert waterfall.lines[0].get_xdata()[1] == approx(max(row.rawPrediction))
    assert all(label.startswith("town") for label in labels_of(dependence.yaxis))
    assert dependence.get_xlabel() == "mean probability that label is class 1"
    assert any("{town" in own.get_text() for own in tree.texts)


def test_the_curves_of_a_classifier(spark):
    plots, table = pytest.importorskip("sparkgb.plots"), messy(classes=2)
    frame = to_frame(spark, table)
    model = GBTClassifier(featuresCols=FEATURES, maxIter=5, reasonsCol="why").fit(frame)
    chances, label = model.booster.predict(table)[:, 1], table["label"].to_numpy()
    for data in (frame, table.to_pandas()):
        legend = plots.roc(model, data).axes[0].get_legend().get_texts()[0].get_text()
        assert float(legend.removeprefix("AUC")) == approx(roc_auc_score(label, chances), abs=1e-3)
        points = plots.calibration(model, data, bins=1).axes[0].lines[1].get_xydata()
        assert points.tolist() == [approx([chances.mean(), label.mean()], abs=1e-3)]
    assert "log-odds that label is 0" in plots.shap_summary(model, table, label=0).axes[0].get_xlabel()
    with pytest.raises(InputError, match="needs rows of this class and of another"):
        plots.roc(model, frame.where("label = 1"))
