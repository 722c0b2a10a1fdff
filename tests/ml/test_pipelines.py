"""With the rest of Spark ML."""

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import OneVsRest
from pyspark.ml.evaluation import BinaryClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder, TrainValidationSplit

from sparkgb import (
    GBTClassifier,
    GBTRegressor,
    bias_variance,
)
from tests.data import messy
from tests.frames import columns_of, jobs_of, to_frame

floor = pytest.mark.floor


def test_cross_validation_in_parallel(vectors, tmp_path):
    estimator = GBTClassifier(maxIter=5, numWorkers=3)
    grid = ParamGridBuilder().addGrid(estimator.maxDepth, [0, 2]).addGrid(estimator.maxBins, [2, 64]).build()
    tuned = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        parallelism=4,
    ).fit(vectors)
    assert tuned.avgMetrics[:2] == [0.5, 0.5] and min(tuned.avgMetrics[2:]) > 0.6
    tuned.save(str(tmp_path / "tuned"))
    assert CrossValidatorModel.load(str(tmp_path / "tuned")).bestModel.getMaxDepth() == 2


def test_train_validation_split_and_one_vs_rest(spark, vectors):
    estimator = GBTRegressor(maxDepth=2)
    grid = ParamGridBuilder().addGrid(estimator.maxIter, [0, 10]).build()
    split = TrainValidationSplit(
        estimator=estimator, estimatorParamMaps=grid, evaluator=RegressionEvaluator(), seed=1
    )
    assert split.fit(vectors).bestModel.getNumTrees == 10
    frame = vectors.selectExpr("features", "CAST(floor(b) + 2 AS double) % 3 AS label")
    label, prediction = columns_of(
        OneVsRest(classifier=GBTClassifier(maxIter=5)).fit(frame).transform(frame), "label", "prediction"
    )
    assert (label == prediction).mean() > 0.98


def test_a_grid_reads_and_bins_once_and_leaves_the_callers_things_alone(spark, vectors):
    estimator = GBTClassifier(maxIter=2)
    cached, context = vectors.select("features", "label").cache(), spark.sparkContext
    cached.count()
    context.setJobDescription("mine")
    before = (spark.sql("SET").collect(), set(context._jsc.getPersistentRDDs()), context.getJobTags())
    try:
        _, alone = jobs_of(spark, lambda: estimator.fit(cached))
        models, together = jobs_of(
            spark, lambda: estimator.fit(cached, [{estimator.maxDepth: d} for d in (1, 2, 3)])
        )
        assert (
            spark.sql("SET").collect(),
            set(context._jsc.getPersistentRDDs()),
            context.getJobTags(),
        ) == before
        assert context.getLocalProperty("spark.job.description") == "mine"
    finally:
        context.setJobDescription(None)
        cached.unpersist(blocking=True)
    assert [model.trees[0].depth for model in models] == [1, 2, 3]
    assert all(job.startswith("sparkgb: ") for job in together)
    assert [job for job in together if "boosting" not in job] == [
        job for job in alone if "boosting" not in job
    ]


@floor
def test_transform_is_lazy_and_works_on_a_stream(spark, regressor, tmp_path):
    frame = to_frame(spark, messy()).selectExpr("*", "map(1, 2) AS unrelated")
    scored, jobs = jobs_of(spark, lambda: regressor.transform(frame))
    plan = scored._jdf.queryExecution().executedPlan().toString()
    (python_step,) = (line for line in plan.splitlines() if "EvalPython" in line)
    assert jobs == [] and "unrelated" not in python_step and "label" not in python_step

    frame.write.parquet(str(tmp_path / "in"))
    stream = regressor.transform(spark.readStream.schema(frame.schema).parquet(str(tmp_path / "in")))
    writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "state")).trigger(
        availableNow=True
    )
    writer.start(str(tmp_path / "out")).awaitTermination()
    found = columns_of(spark.read.parquet(str(tmp_path / "out")), "prediction")
    assert sorted(found) == sorted(regressor.booster.predict(messy()))


def test_transform_reads_stored_vectors_and_lets_filters_through(spark, classifier, vectors, tmp_path):
    vectors.write.parquet(str(tmp_path / "in"))
    scored = classifier.transform(spark.read.parquet(str(tmp_path / "in")))
    assert sorted(columns_of(scored, "prediction")) == sorted(
        columns_of(classifier.transform(vectors), "prediction")
    )
    assert scored.columns == classifier.transform(vectors).columns
    assert (
        "GreaterThan(label,0.5)"
        in scored.where("label > 0.5")._jdf.queryExecution().executedPlan().toString()
    )


def test_bias_variance_and_noise(spark):
    def rows(seed, count):
        random = np.random.default_rng(seed)
        x = random.uniform(-1, 1, count)
        table = np.column_stack([x, x * x, x * x + random.normal(0, 0.3, count)])
        return spark.createDataFrame(table.tolist(), ["x", "truth", "label"])

    train, test = rows(0, 400), rows(1, 6000)
    line = Pipeline(stages=[VectorAssembler(inputCols=["x"], outputCol="features"), LinearRegression()])
    stiff = bias_variance(line, train, test, numResamples=3, truthCol="truth")
    assert stiff.bias_squared + stiff.variance + stiff.noise == pytest.approx(stiff.error)
    assert stiff.noise == pytest.approx(0.09, rel=0.05)
    assert stiff.bias_squared == pytest.approx(4 / 45, rel=0.12)  # of the best line through x^2
    loose = bias_variance(
        GBTRegressor(featuresCols=["x"], regLambda=0, stepSize=1, maxIter=20), train, test, 2
    )
    assert loose.variance > 10 * stiff.variance
    assert loose.noise is None and "cannot be told apart" in str(loose)


def test_one_vs_rest_passes_its_weights_on(vectors):
    frame = vectors.selectExpr("features", "label", "1 + 8 * label AS weight")
    models = OneVsRest(classifier=GBTClassifier(maxIter=0), weightCol="weight").fit(frame).models
    assert models[1].booster.start[0] == pytest.approx(np.log(9))
