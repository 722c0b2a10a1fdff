"""Columns as they come, and short errors for those that cannot be used."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.feature import HashingTF, StringIndexer, VectorAssembler
from pyspark.ml.linalg import SparseVector, Vectors
from pyspark.sql import functions as F

from sparkgb import GBTClassifier, GBTRegressor, InputError
from tests.data import messy
from tests.frames import columns_of, jobs_of, setting, to_frame

floor = pytest.mark.floor


@floor
def test_every_column_type_and_odd_name_gives_the_boosters_predictions(spark):
    random = np.random.default_rng(0)
    moment = datetime(2024, 3, 10, 2, 30)  # New York's clocks skip it
    kinds = {
        "sepal.width": ("float", pa.float32(), lambda bit: 0.5 + bit),
        "a b": ("decimal(12,3)", pa.decimal128(12, 3), lambda bit: Decimal("0.101") * (1 + bit)),
        "名前": ("string", pa.string(), lambda bit: ["", "'; DROP"][bit]),
        "back`tick": ("boolean", pa.bool_(), bool),
        "day": ("date", pa.date32(), lambda bit: date(1969, 12, 31) + timedelta(bit)),
        "time": (
            "timestamp",
            pa.timestamp("us", "UTC"),
            lambda bit: moment.replace(microsecond=bit, tzinfo=UTC),
        ),
        "clock": ("timestamp_ntz", pa.timestamp("us"), lambda bit: moment + timedelta(seconds=bit / 4)),
        "id": ("long", pa.int64(), lambda bit: 2**60 + bit),
        "tiny": ("byte", pa.int8(), int),
    }
    bits = random.integers(0, 3, (400, len(kinds))).tolist()
    rows = [
        [None if bit == 2 else kind[2](bit) for bit, kind in zip(row, kinds.values(), strict=True)]
        for row in bits
    ]
    labels = [float(row.count(1)) for row in bits]
    schema = (
        ", ".join(f"`{name.replace('`', '``')}` {kind[0]}" for name, kind in kinds.items())
        + ", `the.label` double"
    )
    frame = spark.createDataFrame([(*row, label) for row, label in zip(rows, labels, strict=True)], schema)
    with setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        model = GBTRegressor(
            featuresCols=list(kinds), categoricalCols=["id"], labelCol="the.label", maxDepth=2
        ).fit(frame)
        scored = model.transform(frame)
        prediction = columns_of(scored, "prediction")
    assert scored.columns == [*kinds, "the.label", "prediction"] and set(model.importances()) == set(kinds)
    table = pa.table(
        {name: pa.array([row[i] for row in rows], kind[1]) for i, (name, kind) in enumerate(kinds.items())}
    )
    np.testing.assert_array_equal(prediction, model.booster.predict(table))
    assert np.abs(prediction - labels).mean() < 0.25


@floor
def test_dense_sparse_and_array_columns_give_one_model(spark):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 20)).round(1) * (random.random((300, 20)) < 0.1)
    forms = [Vectors.dense, lambda row: SparseVector(20, {i: v for i, v in enumerate(row) if v}), list]
    frames = [
        spark.createDataFrame([(form(row), sum(row)) for row in x.tolist()], ["features", "label"])
        for form in forms
    ]
    models = [GBTRegressor(maxIter=3).fit(frame) for frame in frames]
    assert len({model.booster.to_json() for model in models}) == 1
    for frame in frames:
        np.testing.assert_array_equal(
            columns_of(models[0].transform(frame), "prediction"), models[0].booster.predict(x)
        )


@floor
def test_hashed_text_stays_sparse(spark):
    rows = [([f"word{row % 37}", f"other{row}", "good" if row % 2 else "bad"], row % 2) for row in range(300)]
    frame = HashingTF(inputCol="words", outputCol="features").transform(
        spark.createDataFrame(rows, ["words", "label"])
    )
    model = GBTClassifier(maxIter=3, contributionsCol="shap").fit(frame)
    assert model.numFeatures == 2**18
    for row in model.transform(frame).take(10):
        assert row.prediction == row.label
        assert isinstance(row.shap, SparseVector) and row.shap.values.sum() == pytest.approx(
            2 * row.rawPrediction[1]
        )


def test_nominal_metadata_makes_a_slot_categorical(spark):
    frame = to_frame(spark, messy()).where("town IS NOT NULL")
    frame = StringIndexer(inputCol="town", outputCol="code").fit(frame).transform(frame)
    frame = VectorAssembler(inputCols=["b", "code"], outputCol="features").transform(frame)
    model = GBTRegressor(maxIter=2).fit(frame)
    assert model.booster.schema.categorical == (1,) and "(feature 1 in {" in model.toDebugString


@pytest.mark.parametrize(
    ("label", "predictions"),
    [
        ("CAST(2 * label - 1 AS int)", {-1.0, 1.0}),
        ("CAST(IF(label = 0, 2, IF(b > 0, 3, 6)) AS short)", {2.0, 3.0, 6.0}),
        ("IF(label = 0, 'no', 'it\\'s so')", {0.0, 1.0}),
        ("label = 1", {0.0, 1.0}),
    ],
)
def test_labels_come_back_in_their_own_type(spark, label, predictions):
    frame = to_frame(spark, messy(classes=2)).selectExpr("label AS hint", "b", f"{label} AS label")
    model = GBTClassifier(featuresCols=["hint", "b"], maxIter=5, predictedLabelCol="guess").fit(frame)
    scored = model.pseudoResiduals(model.transform(frame))
    assert scored.schema["guess"].dataType == frame.schema["label"].dataType
    truth, guess, prediction, probability, residual = columns_of(
        scored, "label", "guess", "prediction", "probability", "pseudoResidual"
    )
    assert (truth == guess).mean() > 0.99 and set(prediction) == predictions
    np.testing.assert_allclose(probability.sum(axis=1), 1)
    expected = (truth[:, None] == np.array(model.classes)) - probability
    np.testing.assert_allclose(residual, expected if residual.ndim == 2 else expected[:, 1], atol=1e-12)


@pytest.mark.parametrize("engine", ["resident", "dataframe"])
def test_three_rows_and_one_to_validate_in_eight_partitions(spark, engine):
    rows = [(0.0, 0, False), (1.0, 1, False), (2.0, 1, False), (3.0, 1, True)]
    frame = spark.createDataFrame(rows, ["x", "label", "held"]).repartition(8)
    model = GBTClassifier(
        featuresCols=["x"], validationIndicatorCol="held", maxIter=2, engine=engine, numWorkers=5
    ).fit(frame)
    assert model.getNumTrees == 2 and model.summary.objectiveHistory[2] < model.summary.objectiveHistory[0]


def test_offsets_count_in_transform_and_rounds_can_be_added(spark):
    table = messy()
    frame = to_frame(spark, table).withColumn("exposure", F.col("b") / 2)
    estimator = GBTRegressor(featuresCols=["a", "town"], lossType="poisson", offsetCol="exposure", maxIter=2)
    first = estimator.fit(frame)
    expected = first.booster.predict(table, offset=0) * np.exp(table["b"].to_numpy() / 2)
    np.testing.assert_allclose(columns_of(first.transform(frame), "prediction"), expected)
    more = estimator.fit(frame, {estimator.initialModel: first, estimator.maxIter: 3})
    whole = estimator.setParams(maxIter=5, stepSize=first.getStepSize()).fit(frame)
    assert more.booster.to_json() == whole.booster.to_json()


V = Vectors.dense
GOOD = (V(1.0, 2.0), 1.0, 1.0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        pytest.param([], "no rows", marks=floor),
        pytest.param([GOOD, (V(1.0, 2.0), None, 1.0)], "label column 'y' has a null", marks=floor),
        ([GOOD, (V(1.0, 2.0), float("nan"), 1.0)], "label column 'y' has a NaN"),
        ([GOOD, (V(1.0, 2.0), float("inf"), 1.0)], "label column 'y' has an infinite"),
        ([GOOD, (V(1.0, 2.0), 1.0, -1.0)], "weight column 'w' has a negative"),
        ([(V(1.0, 2.0), 1.0, 0.0)], "zero in weight column 'w'"),
        pytest.param([GOOD, (None, 1.0, 1.0)], "'v' has a null vector", marks=floor),
        ([GOOD, (V(1.0), 1.0, 1.0)], "'v' has a vector of size"),
        ([GOOD, GOOD, GOOD, (Vectors.sparse(5, {}), 1.0, 1.0)], "'v' has a vector of size"),
        ([(Vectors.sparse(2**30, {}), 1.0, 1.0)], "'v' has 1,073,741,824 features"),
    ],
)
def test_bad_rows_get_a_short_error(spark, rows, message):
    frame = spark.createDataFrame(rows, spark.createDataFrame([GOOD], ["v", "y", "w"]).schema)
    with pytest.raises(InputError, match=message) as caught:
        GBTRegressor(featuresCol="v", labelCol="y", weightCol="w").fit(frame)
    assert len(str(caught.value)) < 120 and caught.value.__context__ is None
    assert not spark.sparkContext._jsc.getPersistentRDDs()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"labelCol": "nope"}, "label column 'nope' is missing"),
        ({"labelCol": "town"}, "label column 'town' is of type string"),
        ({"featuresCol": "b"}, "must be a vector"),
        ({"featuresCols": ["b", "features"]}, "pass it as featuresCol"),
        ({"featuresCols": ["b", "label"]}, "also one of featuresCols"),
        ({"featuresCols": ["b"], "featuresCol": "b"}, "not both"),
        ({"categoricalCols": ["town"]}, "categoricalCols: 'town'"),
        ({"monotoneConstraints": {"c": 1}}, "monotoneConstraints: 'c'"),
        ({"earlyStoppingRounds": 3}, "needs validationIndicatorCol"),
        ({"evalMetric": "auc"}, "evalMetric"),
        ({"predictionCol": "town"}, "output column 'town' already exists"),
    ],
)
def test_params_that_do_not_suit_the_columns_start_no_job(spark, vectors, params, message):
    def fit():
        with pytest.raises(InputError, match=message):
            GBTRegressor(**params).fit(vectors)

    assert jobs_of(spark, fit)[1] == []


def test_transform_refuses_columns_that_do_not_fit(spark, classifier, regressor, vectors):
    frame = to_frame(spark, messy())
    with pytest.raises(InputError, match="'b' is missing"):
        regressor.transform(frame.drop("b"))
    with pytest.raises(InputError, match="'b' is of type text"):
        regressor.transform(frame.withColumn("b", F.col("b").cast("string")))
    with pytest.raises(InputError, match="size 1 where size 2"):
        classifier.transform(VectorAssembler(inputCols=["b"], outputCol="features").transform(frame))
    with pytest.raises(InputError, match="size 3 where size 2"):
        classifier.predict(V(1.0, 2.0, 3.0))
    # Without metadata the size is known only once the rows are read.
    with pytest.raises(Exception, match="'features' has a vector of size 3 where size 2"):
        classifier.transform(spark.createDataFrame([(V(1.0, 2.0, 3.0),)], ["features"])).collect()
