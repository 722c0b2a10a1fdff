"""Each Param about columns, or about how a fit runs, does what docs/params.md says. The tests share fits."""

import logging
from functools import cache

import numpy as np
import pytest
from pytest import approx

from sparkgb import GBTRegressor, RandomForestClassifier
from tests.data import FEATURES, messy
from tests.frames import to_frame
from tests.ml.params.effects import ALL, BOOSTED, CLASSIFIERS, GBT, covers, fit, rows_for, small

ROW = np.arange(600)
ROLES = {"weight": 1.0 + ROW % 7, "offset": ROW % 5 / 4, "validation": ROW % 4 == 0}
SHAPE = {"rounds": 3, "maxDepth": 3}
COLUMN_PARAMS = {
    "featuresCols": ["b", "count"],
    "categoricalCols": ["count"],
    "labelCol": "y",
    "weightCol": "my_weight",
    "offsetCol": "my_offset",
    "validationIndicatorCol": "my_validation",
    "predictionCol": "guess",
    "probabilityCol": "chances",
    "rawPredictionCol": "margins",
    "predictedLabelCol": "answer",
    "leafCol": "leaves",
    "contributionsCol": "why",
    "reasonsCol": "reasons",
    "numReasons": 1,
    "thresholds": [0.8, 0.2],
}


def local_rows(kind):
    """What COLUMN_PARAMS should make of the frame, as a fit without a JVM takes it."""
    table = rows_for(kind)
    label = np.where(table["label"], "yes", "no") if kind in CLASSIFIERS else table["label"]
    table = table.select(["b"]).append_column("count", table["count"].cast("string"))
    roles = {"label": label, "weight": ROLES["weight"]}
    roles |= {"offset": ROLES["offset"]} if kind in GBT else {}
    roles |= {"validation": ROLES["validation"]} if kind in BOOSTED else {}
    for role, values in roles.items():
        table = table.append_column(role, [values])
    return table


def tree_scores(booster, table):
    return booster.scores(table, offset=0)


@pytest.fixture(scope="module")
def fitted(spark):
    """For an estimator: its model under COLUMN_PARAMS, and the output of `transform` by column."""

    @cache
    def of(kind):
        table = rows_for(kind).append_column("y", local_rows(kind)["label"])
        table = table.set_column(4, "label", [ROW % 2 * 1.0])  # a decoy
        for role, values in ROLES.items():
            table = table.append_column(f"my_{role}", [values])
        frame = to_frame(spark, table).coalesce(1)
        params = {name: value for name, value in COLUMN_PARAMS.items() if kind().hasParam(name)}
        model = small(kind, **SHAPE, **params).fit(frame)
        scored = model.transform(frame).drop(*frame.columns)
        rows = scored.collect()
        return model, {
            name: np.array([np.asarray(row[name]) for row in rows]) for name in scored.drop("reasons").columns
        } | {"reasons": [row.reasons for row in rows]}

    return of


def scored_rows(kind):
    """The frame's features and offset, as a Booster takes them."""
    return rows_for(kind).append_column("my_offset", [ROLES["offset"]])


@covers("featuresCols", "categoricalCols", "labelCol", "weightCol", on=ALL)
def test_input_columns_take_their_roles(fitted, kind):
    table = local_rows(kind)
    scores = tree_scores(fitted(kind)[0].booster, scored_rows(kind))
    assert (scores == tree_scores(fit(kind, table, **SHAPE), table)).all()
    assert (scores != tree_scores(fit(kind, table.drop(["weight"]), **SHAPE), table)).any()
    as_numbers = table.set_column(1, "count", scored_rows(kind)["count"])
    assert (scores != tree_scores(fit(kind, as_numbers, **SHAPE), as_numbers)).any()


@covers("validationIndicatorCol", on=BOOSTED)
def test_validation_rows_are_measured_and_not_trained_on(fitted, kind):
    model, training = fitted(kind)[0], local_rows(kind).filter(~ROLES["validation"])
    expected = fit(kind, training.drop(["validation"]), **SHAPE)
    assert len(model.summary.validationHistory) == 4
    assert model.booster.trees[0].cover == approx(expected.trees[0].cover)


@covers("offsetCol", on=GBT)
def test_the_offset_is_added_to_f_in_fit_and_transform(fitted, kind):
    (model, output), table = fitted(kind), local_rows(kind)
    scores = tree_scores(model.booster, scored_rows(kind))
    with_offset = output["margins"][:, 1] * 2 if kind in CLASSIFIERS else output["guess"]
    assert with_offset == approx(scores + ROLES["offset"])
    without = fit(kind, table.drop(["offset"]), **SHAPE)
    assert without.start[0] - model.booster.start[0] == approx(ROLES["offset"].mean(), abs=0.05)


@covers("featuresCol")
def test_features_col_names_the_vector_in_fit_and_transform(vectors):
    frame = vectors.selectExpr("label", "features AS slots", "array(0.0, 0.0) AS features").coalesce(1)
    model = small(RandomForestClassifier, featuresCol="slots").fit(frame)
    table = messy(classes=2).select(["b", "count", "label"])
    expected = fit(RandomForestClassifier, table).predict(table).argmax(axis=1)
    assert [row.prediction for row in model.transform(frame).collect()] == expected.tolist()


@covers("predictionCol", "probabilityCol", "rawPredictionCol", on=ALL)
def test_predictions_come_under_the_names_given(fitted, kind):
    model, output = fitted(kind)
    assert not {"prediction", "probability", "rawPrediction"} & output.keys()
    assert output["chances" if kind in CLASSIFIERS else "guess"] == approx(
        model.booster.predict(scored_rows(kind))
    )
    if kind in CLASSIFIERS:
        assert (output["margins"].argmax(axis=1) == output["chances"].argmax(axis=1)).all()
        assert output["margins"] != approx(output["chances"])


@pytest.mark.parametrize("name", ["prediction", "probability", "rawPrediction"])
def test_an_empty_name_leaves_an_output_out(classifier, vectors, name):
    without = classifier.copy({classifier.getParam(f"{name}Col"): ""})
    assert set(without.transform(vectors).columns) == set(classifier.transform(vectors).columns) - {name}


@covers("thresholds", "predictedLabelCol", on=CLASSIFIERS)
def test_thresholds_pick_the_class_and_predicted_label_spells_it(fitted, kind):
    output = fitted(kind)[1]
    expected = (output["chances"] / COLUMN_PARAMS["thresholds"]).argmax(axis=1)
    assert (expected != output["chances"].argmax(axis=1)).any()
    assert (output["guess"] == expected).all()
    assert (output["answer"] == np.array(["no", "yes"])[expected]).all()


@covers("leafCol", on=ALL)
def test_leaf_col_has_each_trees_leaf(fitted, kind):
    model, output = fitted(kind)
    for tree, leaves in zip(model.booster.trees, output["leaves"].T, strict=True):
        assert set(leaves) == set(range((tree.feature < 0).sum()))
    scores = tree_scores(model.booster, scored_rows(kind))
    with_scores = np.column_stack([output["leaves"], scores])
    assert len(np.unique(with_scores, axis=0)) == len(np.unique(output["leaves"], axis=0))


@covers("contributionsCol", on=ALL)
def test_contributions_add_up_to_f_with_the_bias_last(fitted, kind):
    model, output = fitted(kind)
    by_score = output["why"].reshape(len(ROW), -1, 3)
    assert by_score.sum(axis=2).squeeze() == approx(model.booster.scores(scored_rows(kind)))
    bias = by_score[:, 0, -1] - ROLES["offset"] * (kind in GBT)
    assert bias == approx(bias[0])


@covers("reasonsCol", "numReasons", on=ALL)
def test_the_reasons_are_the_largest_contributions(fitted, kind):
    _, output = fitted(kind)
    by_score, table = output["why"].reshape(len(ROW), -1, 3)[:, :, :2], rows_for(kind)
    explained = output["margins"].argmax(axis=1) if by_score.shape[1] > 1 else 0
    for row, (values, (reason,)) in enumerate(zip(by_score[ROW, explained], output["reasons"], strict=True)):
        name = ["b", "count"][np.abs(values).argmax()]
        assert (reason.feature, reason.contribution) == (name, max(values, key=abs))
        assert float(reason.value) == table[name][row].as_py()


@covers("engine", "numWorkers")
def test_engine_and_num_workers_change_how_a_fit_runs_but_not_its_model(spark, caplog):
    frame = to_frame(spark, messy()).coalesce(1)
    estimator = small(GBTRegressor, featuresCols=FEATURES, maxDepth=1)
    dataframe = estimator.setEngine("dataframe").fit(frame)
    estimator.setParams(engine="resident", numWorkers=2, portRange="20000-29999", networkTimeout=77)
    with caplog.at_level(logging.INFO, "sparkgb"):
        resident = estimator.fit(frame)
    assert [resident.summary.engine, dataframe.summary.engine] == ["resident", "dataframe"]
    assert "with 2 worker(s)" in caplog.text
    assert resident.booster.to_json() == dataframe.booster.to_json()


@covers("portRange", "networkTimeout", "maxMemoryInMB", on=ALL)
def test_limits_reach_the_engines(kind):
    """tests/engines shows what they do there."""
    estimator = kind(portRange="40000-40099", networkTimeout=7, maxMemoryInMB=3)
    options = estimator._options()
    assert (options.ports, options.timeout) == (range(40000, 40100), 7)
    assert options.memory_mb == estimator._settings().memory_mb == 3


@covers("checkpointDir", "checkpointInterval")
def test_progress_is_saved_in_checkpoint_dir_after_each_interval(spark, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *_, **__: None)  # a fit that ends well removes its checkpoints
        estimator = small(
            GBTRegressor, 7, featuresCols=FEATURES, checkpointDir=tmp_path, checkpointInterval=3
        )
        model = estimator.fit(to_frame(spark, messy()).coalesce(1))
    assert len(list(tmp_path.glob("*/*"))) == 2
    assert model.booster.to_json() == fit(GBTRegressor, rounds=7).to_json()
