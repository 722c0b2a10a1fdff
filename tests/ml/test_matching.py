"""A model matches its input with what it was trained on, or refuses it by name."""

import numpy as np
import pytest
from pyspark.ml.feature import Bucketizer, OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.sql import Row
from pyspark.sql import functions as F

from sparkgb import GBTClassifier, GBTRegressor, InputError, RandomForestClassifier, bias_variance
from tests.data import messy
from tests.frames import columns_of, to_frame

floor = pytest.mark.floor


@pytest.fixture(scope="module")
def frame(spark):
    return to_frame(spark, messy()).where("town IS NOT NULL")


def assembled(frame, *names):
    return VectorAssembler(inputCols=list(names), outputCol="features").transform(frame)


def indexed(frame, order, name="town"):
    return StringIndexer(inputCol=name, outputCol="code", stringOrderType=order).fit(frame).transform(frame)


def predictions(model, frame):
    return columns_of(model.transform(frame), "prediction").tolist()


@floor
def test_a_vectors_slots_are_matched_by_name(frame, classifier):
    model = classifier.copy().setContributionsCol("why")
    expected = columns_of(model.transform(assembled(frame, "b", "count")), "probability", "why")
    zeros = {f"zero{place}": F.lit(0.0) for place in range(20)}  # so that the vectors are sparse
    for other in (assembled(frame, "count", "b"), assembled(frame.withColumns(zeros), "count", *zeros, "b")):
        np.testing.assert_equal(columns_of(model.transform(other), "probability", "why"), expected)
    for names in (("b", "label"), ("label", "a"), ("b", "b")):
        with pytest.raises(InputError, match="feature 'count'|'b'"):
            model.transform(assembled(frame, *names))
    assert predictions(classifier.copy().setFeaturesCols(["count", "b"]), frame) == predictions(
        classifier, assembled(frame, "b", "count")
    )
    row = frame.first()
    assert classifier.predictRaw(Row(count=row["count"], b=row.b)) == classifier.predictRaw(
        [row.b, row["count"]]
    )


@pytest.mark.parametrize("as_vector", [True, False])
def test_codes_of_another_indexer_are_translated(frame, as_vector):
    first, second = (indexed(frame, order) for order in ("alphabetAsc", "alphabetDesc"))
    estimator = GBTRegressor(maxIter=2, maxDepth=3, featuresCols=None if as_vector else ["b", "code"])
    if as_vector:
        first, second = assembled(first, "b", "code"), assembled(second, "code", "b")
    model = estimator.fit(first)
    assert "code" in model.importances() and predictions(model, second) == predictions(model, first)
    continued = GBTRegressor(initialModel=model, maxIter=0).fit(second)
    assert predictions(continued, second) == predictions(continued, first) == predictions(model, first)


def test_other_buckets_and_other_one_hot_columns_are_refused(frame):
    def bucketed(cut):
        return Bucketizer(splits=[-9.0, -1.0, cut, 9.0], inputCol="b", outputCol="bucket").transform(frame)

    def one_hot(order):
        rows = indexed(frame, order)
        return assembled(OneHotEncoder(inputCol="code", outputCol="hot").fit(rows).transform(rows), "hot")

    with pytest.raises(InputError, match="'bucket'.*other categories or ranges"):
        GBTRegressor(featuresCols=["bucket"], maxIter=0).fit(bucketed(0.0)).transform(bucketed(1.0))
    with pytest.raises(InputError, match="lacks the model's feature 'hot_town 0'"):
        GBTRegressor(maxIter=0).fit(one_hot("alphabetAsc")).transform(one_hot("alphabetDesc"))


@pytest.mark.parametrize("kind", [GBTClassifier, RandomForestClassifier])
def test_the_labels_metadata_gives_the_classes(frame, kind):
    rows = indexed(frame, "alphabetAsc")
    model = kind(featuresCols=["b"], labelCol="code", maxDepth=1)
    model = model.setParams(**{"maxIter" if kind is GBTClassifier else "numTrees": 1}).fit(
        rows.where("code < 2")
    )
    assert model.numClasses == len(model.transform(rows).first().probability) == 11
    evaluate = model.evaluateEachIteration if kind is GBTClassifier else model.evaluate
    with pytest.raises(InputError, match="label column 'code' codes 'town 9' as 0"):
        evaluate(indexed(frame, "alphabetDesc"))


@floor
def test_struct_fields_serve_in_every_role(frame):
    flat = frame.selectExpr("b", "town", "label", "count + 1 AS w", "b / 9 AS o", "count = 2 AS v")
    nested = flat.select(F.struct("*").alias("s"))

    def fit(rows, prefix):
        roles = {"labelCol": "label", "weightCol": "w", "offsetCol": "o", "validationIndicatorCol": "v"}
        names = {role: prefix + name for role, name in roles.items()}
        return GBTRegressor(featuresCols=[f"{prefix}b", f"{prefix}town"], maxIter=2, **names).fit(rows)

    model, expected = fit(nested, "s."), fit(flat, "")
    assert predictions(model, nested) == predictions(expected, flat)
    assert model.booster.predict(nested.toPandas()).tolist() == predictions(expected, flat)
    assert model.evaluateEachIteration(nested) == expected.evaluateEachIteration(flat)


def test_data_of_the_wrong_kind_gets_our_own_error(frame, regressor):
    from sparkgb import plots  # here, since the oldest versions are tested without matplotlib

    local = messy().to_pandas()
    for call in (
        GBTRegressor().fit,
        regressor.transform,
        regressor.evaluateEachIteration,
        regressor.pseudoResiduals,
    ):
        with pytest.raises(InputError, match="must be a Spark DataFrame, not a pandas DataFrame"):
            call(local)
    with pytest.raises(InputError, match="must be a Spark DataFrame"):
        bias_variance(GBTRegressor(), local, local)
    with pytest.raises(InputError, match="use model.transform"):
        regressor.booster.predict(frame)
    for call in (regressor.transform, lambda rows: plots.shap_summary(regressor, rows)):
        with pytest.raises(InputError, match="'b' occurs more than once"):
            call(frame.select("*", "b"))


def test_repeated_slot_names_and_new_codes_are_not_scored_by_position(frame, classifier):
    model = GBTRegressor(maxIter=2).fit(assembled(frame, "count", "b", "b"))
    assert predictions(model, assembled(frame, "b", "count", "b")) == predictions(
        model, assembled(frame, "count", "b", "b")
    )
    coded = Bucketizer(splits=[-9.0, 0.0, 9.0], inputCol="old", outputCol="b")
    with pytest.raises(InputError, match="'b'.*was a plain number in training"):
        classifier.transform(assembled(coded.transform(frame.withColumnRenamed("b", "old")), "b", "count"))


def test_a_booster_follows_the_columns_that_its_model_is_pointed_at(frame, regressor):
    renamed = frame.withColumnRenamed("a", "x").withColumn("a", F.lit(0.0))
    model = regressor.copy().setFeaturesCols(["x", "b", "count", "town"])
    expected = predictions(regressor, frame)
    assert predictions(model, renamed) == model.booster.predict(renamed.collect()).tolist() == expected
    assert regressor.booster.schema.names[0] == "a"
