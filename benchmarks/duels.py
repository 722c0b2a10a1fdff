"""The contenders at matched settings, and how they take turns."""

from statistics import median

from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator

from benchmarks.common import reference, reference_folder, start_spark, timed
from sparkgb import GBTClassifier
from sparkgb.ml.udfs import as_rows

HEADER = ["Work", "sparkgb, s", "peer", "peer, s", "ratio", "held out: sparkgb", "peer"]


def ours(kind=GBTClassifier, **params):
    matched = {"maxDepth": 6, "stepSize": 0.1, "regLambda": 1.0, "minChildWeight": 1.0}
    return kind(**matched | {"sampledSearch": True} | params)


def by_default(**params):
    """With the full split search."""
    return ours(sampledSearch=False, **params)


def xgboost_spark(is_regressor=False, **params):
    from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor

    # It keeps its default of 256 bins: given 255, it can fail with "Inconsistent max_bin".
    usual = {"num_workers": 2, "n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}
    # It would otherwise compute and print the training loss in every round.
    quiet = {"disable_default_eval_metric": True, "verbose": False, "verbosity": 0}
    return (SparkXGBRegressor if is_regressor else SparkXGBClassifier)(
        **usual | quiet | params, tree_method="hist"
    )


def quality(model, test, classes=2):
    scored = model.transform(as_rows(test))  # which the peers need too
    if classes > 2:
        return f"log loss {MulticlassClassificationEvaluator(metricName='logLoss').evaluate(scored):.4f}"
    return f"AUC {BinaryClassificationEvaluator(rawPredictionCol='probability').evaluate(scored):.4f}"


def alternate(actions, repeats):
    """Each action's median time and last result."""
    runs = [[timed(action) for action in actions] for _ in range(repeats)]
    return [(median(seconds for seconds, _ in own), own[-1][1]) for own in zip(*runs, strict=True)]


def line(work, seconds, peer, peer_seconds, *qualities):
    return [
        work,
        f"{seconds:.3g}",
        peer,
        f"{peer_seconds:.3g}",
        f"{peer_seconds / seconds:.2f}",
        *(qualities or ("", "")),
    ]


def duel(work, train, test, repeats, classes=2, our_params=None, **peer_params):
    estimators = [ours(**our_params or {}), xgboost_spark(**peer_params)]
    results = alternate([lambda one=one: one.fit(train) for one in estimators], repeats)
    qualities = (quality(model, test, classes) for _, model in results)
    return line(work, results[0][0], "xgboost.spark", results[1][0], *qualities), results


def warmed_up(options):
    """A session in which both libraries have fitted before."""
    spark = start_spark()
    train, _ = reference(spark, reference_folder(options.kit, options.work, 200_000))
    ours(maxIter=3).fit(train), xgboost_spark(n_estimators=3).fit(train)
    return spark


def compute(frame):
    frame.write.format("noop").mode("overwrite").save()


def score_all(model, frame):
    compute(model.transform(frame).select("probability", "prediction"))
