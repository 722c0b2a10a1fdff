"""Ranking, survival, quantiles and calibration as Spark ML stages."""

import pickle

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit, TrainValidationSplitModel
from pytest import approx
from sklearn.metrics import ndcg_score

from sparkgb import (
    GBTClassifier,
    GBTRanker,
    GBTRankerModel,
    GBTRegressor,
    GBTSurvivalRegressor,
    InputError,
    RandomForestClassifier,
    RankingEvaluator,
    SurvivalEvaluator,
)
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.survival.concordance import concordance
from sparkgb.core.boost.training import train
from tests.core.test_calibrating import calibrate
from tests.data import FEATURES, lifetimes, messy, searches
from tests.frames import columns_of, setting, to_frame

LEVELS = [0.1, 0.5, 0.9]
TASKS = {
    "ranking": (GBTRanker(featuresCols=FEATURES, groupCol="group", subsamplingRate=0.8), searches()),
    "survival": (GBTSurvivalRegressor(featuresCols=["a", "b"], lossType="weibull"), lifetimes()),
    "quantiles": (GBTRegressor(featuresCols=FEATURES, quantileProbabilities=LEVELS, maxDepth=2), messy()),
}


@pytest.fixture(scope="module")
def fitted(spark):
    """By task: the rows, and a model of two rounds."""
    frames = {task: to_frame(spark, table).repartition(3).cache() for task, (_, table) in TASKS.items()}
    yield {task: (frame, TASKS[task][0].copy().setMaxIter(2).fit(frame)) for task, frame in frames.items()}
    for frame in frames.values():
        frame.unpersist()


def without_spark(estimator, table):
    return train(LocalEngine([table], False), estimator._settings()).booster


@pytest.mark.floor
@pytest.mark.parametrize("task", TASKS)
def test_every_engine_gives_the_same_model(fitted, task):
    (estimator, table), (frame, model) = TASKS[task], fitted[task]
    estimator = estimator.copy().setParams(maxIter=2)
    assert model.booster.to_json() == without_spark(estimator, table).to_json()
    estimator.setParams(maxDepth=2, numWorkers=3)
    for engine in ("resident", "dataframe"):
        found = estimator.setEngine(engine).fit(frame)
        assert found.booster.to_json() == without_spark(estimator, table).to_json()


@pytest.mark.parametrize("task", TASKS)
def test_a_saved_pipeline_scores_explains_and_goes_on(fitted, task, tmp_path):
    frame, model = fitted[task]
    PipelineModel([model.copy().setContributionsCol("shap")]).save(str(tmp_path / "model"))
    Pipeline(stages=[TASKS[task][0]]).save(str(tmp_path / "estimator"))
    loaded = pickle.loads(pickle.dumps(PipelineModel.load(str(tmp_path / "model")).stages[0]))
    assert Pipeline.load(str(tmp_path / "estimator")).getStages()[0]._settings() == TASKS[task][0]._settings()
    scored = loaded.transform(frame).toPandas()
    scores = model.booster.scores(scored).reshape(len(scored), -1)
    assert scored.prediction.tolist() == model.booster.predict(scored).tolist()
    assert np.array([*map(np.array, scored.shap)]).reshape(*scores.shape, -1).sum(axis=2) == approx(scores)
    longer = type(TASKS[task][0])(initialModel=loaded, maxIter=1).fit(frame)
    assert longer.booster.first(2).to_json() == model.booster.to_json() and longer.booster.rounds == 3
    assert loaded.trees[0].predict(frame.first()) in model.booster.trees[0].value


@pytest.mark.floor
def test_the_vectors_of_quantiles_and_of_chances(fitted):
    frame, model = fitted["quantiles"]
    row = model.transform(frame).first()
    assert row.quantiles == model.predictQuantiles(row) and row.prediction == row.quantiles[1]
    assert model.getLossType() == "quantile" and len(model.pseudoResiduals(frame).first().pseudoResidual) == 3
    assert model.evaluateEachIteration(frame) == approx(model.summary.objectiveHistory[1:])
    frame, model = fitted["survival"]
    assert model.transform(frame).columns == [*frame.columns, "prediction"]
    model = (
        model.copy().setQuantilesCol("times").setQuantileProbabilities([0.9, 0.5]).setSurvivalTimes([0, 2])
    )
    row = model.transform(frame).first()
    assert row.times == model.predictQuantiles(row) and row.times[0] > row.times[1] == row.prediction
    assert list(row.survival) == [1, model.predictSurvival(row, 2)]
    assert model.scale == model.getDistributionScale() == model.booster.loss["scale"]


@pytest.mark.floor
def test_calibrating_on_spark_gives_what_the_core_does(spark, fitted, tmp_path):
    labelled = messy(classes=3).append_column("weight", [1.0 + np.arange(600) % 2])
    frame = to_frame(spark, labelled).repartition(2)
    forest = RandomForestClassifier(featuresCols=FEATURES, numTrees=2, weightCol="weight").fit(frame)
    for (rows, model), table in [((frame, forest), labelled)] + [
        (fitted[x], TASKS[x][1]) for x in list(TASKS)[1:]
    ]:
        before = model.booster.to_json()
        model.calibrate(rows).write().overwrite().save(str(tmp_path))
        loaded = type(model).load(str(tmp_path))
        assert loaded.booster.to_json() == calibrate(model.booster, table).to_json() != before
        assert model.booster.to_json() == before
        scored = loaded.transform(rows).toPandas()
        found = np.array([*map(np.array, scored.probability)]) if model is forest else scored.prediction
        assert found.tolist() == loaded.booster.predict(scored).tolist()
    assert loaded.summary == model.summary
    with pytest.raises(InputError, match="no probabilities or quantiles to calibrate"):
        fitted["ranking"][1].calibrate(frame)


@pytest.mark.floor
def test_the_ranking_evaluator_is_scikit_learns_ndcg(spark, fitted):
    frame, model = fitted["ranking"]
    scored = model.transform(frame).selectExpr("*", "concat('q', group) AS query", "1 + group % 4 AS weight")
    expected = [
        (
            ndcg_score([2**own.label - 1], [own.prediction], k=5) if len(own) > 1 and own.label.any() else 1,
            1 + query % 4,
        )
        for query, own in scored.toPandas().groupby("group")
    ]
    evaluator = RankingEvaluator(groupCol="query", k=5, weightCol="weight")
    with setting(spark, "spark.sql.execution.arrow.maxRecordsPerBatch", 7):
        found = evaluator.evaluate(scored)
    assert found == approx(np.average(np.array(expected)[:, 0], weights=np.array(expected)[:, 1]))
    assert found == evaluator.setParams(groupCol="group", metricName="NDCG@5", k=1).evaluate(scored)
    with pytest.raises(InputError, match="group column 'query' has a null"):
        RankingEvaluator(groupCol="query").evaluate(scored.withColumn("query", scored.town))


def test_early_stopping_and_the_evaluator_agree_and_a_cut_query_is_refused(fitted):
    marked = fitted["ranking"][0].selectExpr("*", "group % 3 = 0 AS held", "b > 0 AS cut")
    params = {"maxIter": 3, "validationIndicatorCol": "held", "evalMetric": ["map@3", "ndcg@10"]}
    estimator = TASKS["ranking"][0].copy().setParams(**params)
    model = estimator.fit(marked)
    evaluator = RankingEvaluator(groupCol="group", metricName="meanAveragePrecisionAtK", k=3)
    assert list(model.summary.validationHistories) == params["evalMetric"]
    assert evaluator.evaluate(model.transform(marked.where("held"))) == approx(
        max(model.summary.validationHistory)
    )
    for engine in ("resident", "dataframe"):
        with pytest.raises(
            InputError, match="validation column 'cut' cuts through a query of group column 'group'"
        ):
            estimator.setParams(validationIndicatorCol="cut", engine=engine).fit(marked)


def test_tuning_with_the_survival_evaluator(fitted, tmp_path):
    frame, estimator = fitted["survival"][0], TASKS["survival"][0].copy().setDistributionScale(0.5)
    grid = ParamGridBuilder().addGrid(estimator.maxIter, [0, 5]).build()
    tuning = TrainValidationSplit(estimator=estimator, estimatorParamMaps=grid, evaluator=SurvivalEvaluator())
    tuning.fit(frame).save(str(tmp_path / "tuned"))
    tuned = TrainValidationSplitModel.load(str(tmp_path / "tuned"))
    assert tuned.validationMetrics[0] == 0.5 and tuned.bestModel.getNumTrees == 5
    scored = tuned.transform(frame)
    expected = concordance(*columns_of(scored, "label", "censor", "prediction"), np.ones(600))
    assert tuned.getEvaluator().evaluate(scored) == approx(expected)
    with pytest.raises(InputError, match="censor column 'censor' marks no event"):
        SurvivalEvaluator().evaluate(scored.where("NOT censor"))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GBTRanker(), "GBTRanker needs groupCol"),
        (GBTRanker(groupCol="query"), "group column 'query' is missing"),
        (GBTRanker(groupCol="group", evalMetric="rmse"), "must be one of loss, ndcg@K, map@K here"),
        (GBTRanker(groupCol="group", stepRule="lineSearch"), "stepRule 'lineSearch' needs a smooth loss"),
        (
            GBTRegressor(evalMetric=["mae", "ndcg@3"]),
            "must be one of loss, rmse, mae, mape here, not 'ndcg@3'",
        ),
        (GBTSurvivalRegressor(censorCol="town"), "censor column 'town' is of type string"),
        (GBTRegressor(quantileProbabilities=LEVELS, lossType="huber"), "is for the quantile loss"),
        (
            GBTRegressor(quantileProbabilities=LEVELS, quantile=0.3),
            "either quantile or quantileProbabilities",
        ),
    ],
)
def test_a_wrong_param_is_named(fitted, estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.setFeaturesCols(["a"]).fit(fitted["ranking"][0])


@pytest.mark.parametrize(
    "params",
    [{"quantileProbabilities": x} for x in ([0.9, 0.1], [0, 0.5], [], 0.5)] + [{"evalMetric": "ndcg@0"}],
)
def test_a_wrong_value_is_refused_at_once(params):
    with pytest.raises(InputError, match=f"{next(iter(params))} must be"):
        GBTRegressor(**params)


def test_a_model_is_not_taken_for_one_of_another_task(fitted):
    frame, model = fitted["survival"]
    with pytest.raises(InputError, match="this Booster is for survival"):
        GBTRankerModel(model.booster)
    with pytest.raises(InputError, match="initialModel is a survival model"):
        GBTRegressor(initialModel=model).fit(frame)


@pytest.mark.parametrize("engine", ["resident", "dataframe"])
def test_a_callback_or_the_clock_stops_a_fit_on_spark(spark, engine, tmp_path):
    table, heard = messy(classes=2), []
    estimator = GBTClassifier(featuresCols=FEATURES, maxIter=10**6, maxDepth=1, stepSize=0.1, numWorkers=2)
    estimator.setParams(engine=engine, callbacks=[lambda rounds, _: heard.append(rounds) or rounds == 3])
    model = estimator.fit(to_frame(spark, table))
    expected = train(
        LocalEngine([table], True), estimator.copy().setCallbacks(None).setMaxIter(3)._settings()
    )
    assert heard == [1, 2, 3] and model.summary.objectiveHistory == expected.progress.objective
    assert model.booster.to_json() == expected.booster.to_json() and model.getCallbacks() is None
    estimator.save(str(tmp_path / "saved"))
    hurried = (
        GBTClassifier.load(str(tmp_path / "saved")).setMaxTimeInSeconds(1e-6).fit(to_frame(spark, table))
    )
    assert hurried.booster.to_json() == expected.booster.first(1).to_json()
