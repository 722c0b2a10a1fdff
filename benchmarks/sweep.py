"""Every feature on a small and a large table, beside the peer that has it."""

import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.ml import classification
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from benchmarks.common import print_table, timed
from benchmarks.duels import (
    compute,
    ours,
    score_all,
    warmed_up,
    xgboost_spark,
)
from benchmarks.mixed_table import CATEGORIES, NUMBERS, mixed_table
from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRegressor,
)
from sparkgb.ml.udfs import as_rows
from tests.data import LogCosh

SIZES = (20_000, 600_000)
ROUNDS = 50
FEATURES = [*NUMBERS, *CATEGORIES]
GROUPS = [list(range(10)), list(range(10, 20))]
CLASS_LABELS = ("yes", "grade")


def watching(metric, peer_metric):
    """With so much patience, both do all rounds."""
    own = {"validationIndicatorCol": "held", "evalMetric": metric, "earlyStoppingRounds": ROUNDS}
    peer = {"validation_indicator_col": "held", "eval_metric": peer_metric, "early_stopping_rounds": ROUNDS}
    return own, peer


# The label, our Params, and those of xgboost.spark if it has the feature.
FITS = {
    "logistic loss": ("yes", {}, {}),
    "exponential loss": ("yes", {"lossType": "exponential"}, None),
    "10 classes": ("grade", {}, {}),
    "squared loss": ("amount", {}, {}),
    "absolute loss": ("amount", {"lossType": "absolute"}, {"objective": "reg:absoluteerror"}),
    "huber loss": ("amount", {"lossType": "huber"}, {"objective": "reg:pseudohubererror"}),
    "quantile loss": (
        "amount",
        {"lossType": "quantile", "quantile": 0.9},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    ),
    "poisson loss": ("count", {"lossType": "poisson"}, {"objective": "count:poisson"}),
    "gamma loss": ("amount", {"lossType": "gamma"}, {"objective": "reg:gamma"}),
    "tweedie loss": ("count", {"lossType": "tweedie"}, {"objective": "reg:tweedie"}),
    "a Loss without a hessian": ("amount", {"lossType": LogCosh()}, None),
    "line search": ("amount", {"stepRule": "lineSearch"}, None),
    "weights": ("yes", {"weightCol": "weight"}, {"weight_col": "weight"}),
    "offsets": ("yes", {"offsetCol": "offset"}, {"base_margin_col": "offset"}),
    "validation, loss": ("yes", *watching("loss", "logloss")),
    "validation, auc": ("yes", *watching("auc", "auc")),
    "validation, error": ("yes", *watching("error", "error")),
    "validation, rmse": ("amount", *watching("rmse", "rmse")),
    "validation, mae": ("amount", *watching("mae", "mae")),
    "monotone constraint": ("yes", {"monotoneConstraints": {"x0": 1}}, {"monotone_constraints": "(1)"}),
    "interaction constraints": (
        "yes",
        {"interactionConstraints": [[str(place) for place in group] for group in GROUPS]},
        {"interaction_constraints": str(GROUPS)},
    ),
    "feature subsets": ("yes", {"featureSubsetStrategy": "0.5"}, {"colsample_bynode": 0.5}),
    "least rows in a leaf": ("yes", {"minInstancesPerNode": 20}, None),
}


def contenders(label, params, peer_params):
    is_regressor = label not in CLASS_LABELS
    own = ours(GBTRegressor if is_regressor else GBTClassifier, labelCol=label, maxIter=ROUNDS, **params)
    if peer_params is None:
        return [own]
    kinds = ["q"] * len(NUMBERS) + ["c"] * len(CATEGORIES)
    usual = {"label_col": label, "n_estimators": ROUNDS, "feature_types": kinds}
    return [own, xgboost_spark(is_regressor, **usual | peer_params)]


def as_vectors(spark, work, rows):
    """Stored, so that no time includes making the vectors."""
    plain, stored = work / f"mixed-{rows}.parquet", str(work / f"mixed-{rows}-vectors")
    pq.write_table(mixed_table(rows, seed=0), plain)
    frame, codes = spark.read.parquet(str(plain)), [f"{name}_code" for name in CATEGORIES]
    frame = StringIndexer(inputCols=list(CATEGORIES), outputCols=codes).fit(frame).transform(frame)
    assembler = VectorAssembler(inputCols=[*NUMBERS, *codes], outputCol="features", handleInvalid="keep")
    assembler.transform(frame).drop(*FEATURES, *codes).repartition(2).write.mode("ignore").parquet(stored)
    return spark.read.parquet(stored)


def save_and_load(model, folder):
    model.write().overwrite().save(folder)
    type(model).load(folder)


def fit_grid(estimator, frame, name):
    return estimator.fit(frame, [{estimator.getParam(name): depth} for depth in (3, 4, 5, 6)])


def output_of(model, frame, param):
    compute(model.copy({model.getParam(param): "output"}).transform(as_rows(frame)).select("output"))


def cases(frame, folder):
    """Each has a name, the peer's name, our action and perhaps the peer's."""
    for name, (label, *params) in FITS.items():
        yield name, "xgboost.spark", *(partial(one.fit, frame) for one in contenders(label, *params))
    yield "AdaBoost", "", partial(AdaBoostClassifier(labelCol="yes", maxIter=ROUNDS).fit, frame)
    yield (
        "checkpoints",
        "",
        partial(contenders("yes", {"checkpointDir": f"{folder}/checkpoints"}, None)[0].fit, frame),
    )
    estimators = contenders("yes", {}, {})
    yield (
        "a grid of 4",
        "xgboost.spark",
        *map(partial, [fit_grid] * 2, estimators, [frame] * 2, ("maxDepth", "max_depth")),
    )
    model, peer = (one.fit(frame) for one in estimators)
    continuing = contenders("yes", {"initialModel": model}, {"xgb_model": peer.get_booster()})
    yield "initialModel", "xgboost.spark", *(partial(one.fit, frame) for one in continuing)
    yield "transform", "xgboost.spark", *(partial(score_all, one, as_rows(frame)) for one in (model, peer))
    yield (
        "SHAP",
        "xgboost.spark",
        partial(output_of, model, frame, "contributionsCol"),
        partial(output_of, peer, frame, "pred_contrib_col"),
    )
    few = frame.limit(2000).where(~F.exists(vector_to_array("features"), F.isnan))  # MLlib trains on no gaps
    trees = classification.RandomForestClassifier(
        labelCol="yes", numTrees=ROUNDS, maxDepth=6, maxBins=255
    ).fit(few)
    yield "leaves", "MLlib", *(partial(output_of, one, frame, "leafCol") for one in (model, trees))
    yield (
        "save and load",
        "xgboost.spark",
        *(partial(save_and_load, one, f"{folder}/{one.uid}") for one in (model, peer)),
    )


def seconds_of(action):
    """One run, or the median of three if it is short."""
    first = timed(action)[0]
    return first if first > 2 else median([first, timed(action)[0], timed(action)[0]])


def sweep(options):
    spark, rows = warmed_up(options), {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, peer, *actions in cases(as_vectors(spark, options.work, size), folder):
                seconds, *others = map(seconds_of, actions)
                ratio = f"{others[0] / seconds:.1f}" if others else ""
                rows.setdefault(name, [name, peer if others else ""]).extend([f"{seconds:.2f}", ratio])
    print_table(
        ["Feature", "peer", *(f"{size:,} rows{x}" for size in SIZES for x in (", s", ", ratio"))],
        rows.values(),
    )


def commands(options):
    """A command's time includes starting Spark, which "nothing" does alone."""
    start = "from pyspark.sql import SparkSession; SparkSession.builder.getOrCreate().range(1).collect()"
    rows = [["nothing", f"{timed(run, '-c', start)[0]:.1f}", "", ""]]
    for size in SIZES:
        table = mixed_table(size, seed=0).select([*FEATURES, "yes"])
        for suffix, write in (("csv", pyarrow.csv.write_csv), ("parquet", pq.write_table)):
            with tempfile.TemporaryDirectory() as folder:
                write(table, f"{folder}/rows.{suffix}")
                usual = ["--data", f"{folder}/rows.{suffix}", "--model", f"{folder}/model"]
                asked = {
                    "train": ["--label", "yes", "--task", "classification", "--set", f"maxIter={ROUNDS}"],
                    "score": ["--output", f"{folder}/scores.{suffix}"],
                    "evaluate": [],
                }
                seconds = [
                    timed(run, "-m", "sparkgb", name, *usual, *more)[0] for name, more in asked.items()
                ]
                rows.append([f"{size:,} rows, {suffix}", *(f"{x:.1f}" for x in seconds)])
    print_table(["Seconds", "train", "score", "evaluate"], rows)


def run(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
