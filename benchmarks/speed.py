"""Time beside the peers: python -m benchmarks.speed KIT

All get 100 rounds of depth 6, step 0.1, L2 1, 255 bins and two cores. Runs alternate, and times are medians.
"""

import tempfile
import time
from collections import Counter
from statistics import median

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml import classification
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from sklearn.metrics import roc_auc_score

from benchmarks import common
from benchmarks.common import (
    in_new_process,
    print_table,
    reference,
    reference_folder,
    start_spark,
    timed,
)
from benchmarks.sessions import announced_workers, session
from benchmarks.shapes import other_shapes
from sparkgb import GBTClassifier
from sparkgb.core.boost import training
from sparkgb.core.boost.local import LocalEngine
from sparkgb.engines.spark import cluster
from sparkgb.ml.udfs import as_rows
from tests.frames import jobs_of

HEADER = ["Work", "sparkgb, s", "peer", "peer, s", "ratio", "held out: sparkgb", "peer"]


def ours(**params):
    return GBTClassifier(**{"maxDepth": 6, "stepSize": 0.1, "regLambda": 1.0, "minChildWeight": 1.0} | params)


def xgboost_spark(**params):
    from xgboost.spark import SparkXGBClassifier

    # It keeps its default of 256 bins: given 255, it can fail with "Inconsistent max_bin".
    usual = {"num_workers": 2, "n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}
    # It would otherwise compute and print the training loss in every round.
    quiet = {"disable_default_eval_metric": True, "verbose": False, "verbosity": 0}
    return SparkXGBClassifier(**usual | quiet | params, tree_method="hist")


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
        f"{seconds:.1f}",
        peer,
        f"{peer_seconds:.1f}",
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


def score_all(model, frame):
    model.transform(frame).select("probability", "prediction").write.format("noop").mode("overwrite").save()


def jobs_a_round(train, params):
    """The first round also places the rows, and is left out."""
    _, jobs = jobs_of(train.sparkSession, lambda: ours(engine="dataframe", maxIter=8, **params).fit(train))
    rounds = Counter(job.partition(",")[0] for job in jobs if job.startswith("sparkgb: round"))
    del rounds["sparkgb: round 1"]
    return max(rounds.values())


def whole(options):
    train, test = reference(warmed_up(options), reference_folder(options.kit, options.work))
    first, ((resident, model), (_, peer)) = duel("fit, resident", train, test, options.repeats)
    (dataframe, same), *_ = alternate([lambda: ours(engine="dataframe").fit(train)], options.repeats)
    assert same.booster.to_json() == model.booster.to_json()
    mllib, slow = timed(classification.GBTClassifier(maxIter=100, maxDepth=6, maxBins=255).fit, train)
    scoring = alternate(
        [lambda one=one: score_all(one, train) for one in (model, peer, slow)], options.repeats
    )
    qualities = first[-2], quality(slow, test)
    rows = [
        first,
        line("fit, resident", resident, "MLlib", mllib, *qualities),
        line("fit, dataframe", dataframe, "MLlib", mllib, *qualities),
        line("transform", scoring[0][0], "xgboost.spark", scoring[1][0]),
        line("transform", scoring[0][0], "MLlib", scoring[2][0]),
    ]
    print_table(HEADER, rows)
    phases = [
        [one.summary.engine, *(f"{x:.1f}" for x in one.summary.seconds.values())] for one in (model, same)
    ]
    print_table(["Seconds by phase", *model.summary.seconds], phases)
    shapes = {
        "depth 6": {},
        "depth 6, 31 leaves": {"maxLeaves": 31},
        "depth 10, 256 leaves": {"maxDepth": 10, "maxLeaves": 256},
    }
    print_table(
        ["dataframe", "most jobs in a round"],
        [[name, jobs_a_round(train, more)] for name, more in shapes.items()],
    )


def timed_fit(spark, make, params, folder):
    """The seconds, and the model's text if it is ours."""
    if folder.suffix:  # a table, at default Params
        rows = spark.read.parquet(str(folder)).where("NOT is_test")
        estimator = GBTClassifier(
            featuresCols=[name for name in rows.columns if name not in common.NOT_FEATURES]
        )
    else:
        rows, estimator = reference(spark, folder)[0], make(**params)
    seconds, model = timed(estimator.fit, rows)
    return seconds, model.booster.to_json() if make is ours else None


def taking_turns(fits, repeats):
    """Each fit's median seconds, after one that warms its session up. Ours must all give one model."""
    runs = [[run(timed_fit, *rest) for run, *rest in fits] for _ in range(repeats + 1)][1:]
    assert len({model for turn in runs for _, model in turn} - {None}) == 1
    return np.median([[seconds for seconds, _ in turn] for turn in runs], axis=0).tolist()


def scaling_fit(spark, executors, folder):
    while cluster.slots(spark) < executors:
        time.sleep(0.2)
    before, rows = cluster.slots(spark), reference(spark, folder)[0]
    with announced_workers() as workers:
        seconds, _ = timed(ours().fit, rows)
    ended = time.monotonic()
    while cluster.slots(spark) and time.monotonic() < ended + 120:
        time.sleep(0.5)
    return [
        before,
        f"{seconds:.1f}",
        ", then ".join(workers),
        cluster.slots(spark),
        f"{time.monotonic() - ended:.0f}",
    ]


def platforms(options):
    folder, adult = reference_folder(options.kit, options.work), options.kit / "data" / "adult.parquet"

    def turns(*fits):
        return taking_turns(fits, options.repeats)

    def lines():
        with session("classic") as classic:
            with session("locked down") as locked:
                seconds, peer = turns((locked, ours, {}, folder), (classic, xgboost_spark, {}, folder))
                yield line("locked down", seconds, "xgboost.spark, classic", peer)
                seconds, peer = turns((locked, ours, {}, adult), (classic, ours, {}, adult))
                yield line("locked down, adult", seconds, "classic", peer)
            with session("Connect") as connect, tempfile.TemporaryDirectory() as checkpoints:
                fits = (connect, {}), (connect, {"checkpointDir": checkpoints}), (classic, {})
                seconds, checkpointed, peer = turns(*((run, ours, params, folder) for run, params in fits))
                yield line("Connect", seconds, "classic", peer)
                yield line("Connect, with checkpoints", checkpointed, "classic", peer)
        with session("dynamic allocation") as dynamic, session("fixed executors") as fixed:
            seconds, peer = turns((dynamic, ours, {}, folder), (fixed, ours, {}, folder))
            yield line("dynamic allocation", seconds, "fixed executors", peer)

    print_table(HEADER, lines())
    rows = []
    for executors in ("0", "1"):
        settings = {"initialExecutors": executors, "executorIdleTimeout": "20s"}
        with session(
            "dynamic allocation", **{f"spark.dynamicAllocation.{name}": x for name, x in settings.items()}
        ) as run:
            rows.append(run(scaling_fit, int(executors), folder))
    print_table(["Executors at the start", "first fit, s", "workers", "executors left", "after, s"], rows)


def partitions(options):
    spark = warmed_up(options)
    rows = reference(spark, reference_folder(options.kit, options.work, 200_000))[1]
    frames = [rows.repartition(count).persist() for count in (2, 200, 1000)]
    for frame in frames:
        frame.count()
    results = alternate([lambda frame=frame: ours().fit(frame) for frame in frames], options.repeats)
    print_table(["20,000 rows, partitions", 2, 200, 1000], [["seconds", *(f"{x:.1f}" for x, _ in results)]])


def first_fit(make, folder):
    train, _ = reference(start_spark(), folder)
    return timed(make().fit, train)[0]


def compiling(folder):
    from numba.core.event import install_timer

    from sparkgb.core.boost.settings import Settings

    seconds = []
    with install_timer("numba:compile", seconds.append):
        training.train(
            LocalEngine([pq.read_table(folder / "test")], has_classes=True),
            Settings(loss="logistic", rounds=2),
        )
    return seconds[0]


def cold(options):
    def uncached(*call):
        with tempfile.TemporaryDirectory() as cache:
            return in_new_process(*call, NUMBA_CACHE_DIR=cache)

    folder = reference_folder(options.kit, options.work)
    runs = [
        [uncached(first_fit, make, folder) for make in (ours, xgboost_spark)] for _ in range(options.repeats)
    ]
    seconds, peer = np.median(runs, axis=0)
    print_table(HEADER, [line("first fit, empty compile cache", seconds, "xgboost.spark", peer)])
    print(f"Compiling alone: {uncached(compiling, folder):.1f} s\n", flush=True)


def alone(options):
    import lightgbm
    import xgboost

    from sparkgb.core.boost.fit import Fit
    from sparkgb.core.boost.loop import boost

    folder = reference_folder(options.kit, options.work)
    table, test = pq.read_table(folder / "train").slice(0, 1_000_000), pq.read_table(folder / "test")
    x, held = (part.drop(["label"]).to_pandas().to_numpy() for part in (table, test))
    y, data = table["label"].to_numpy(), LocalEngine([table], has_classes=True)
    fit = Fit(data.prepared(), ours()._settings())
    binned = [data.rows(fit.binner, fit.begin(None)[0].gradients.row_shape) for _ in range(options.repeats)]
    training.train(data, ours(maxIter=2)._settings())

    def boosting():
        plan, progress = fit.begin(None)
        boost(binned.pop(), plan, progress, lambda report: None)
        return progress

    shared = {"max_depth": 6, "learning_rate": 0.1, "max_bin": 255, "nthread": 1, "reg_lambda": 1}
    matrix = xgboost.QuantileDMatrix(x, y, max_bin=255, nthread=1)
    light = shared | {"objective": "binary", "num_leaves": 64, "verbose": -1, "use_quantized_grad": True}
    dataset = lightgbm.Dataset(x, y, params=light).construct()
    peers = [
        lambda: xgboost.train(shared | {"objective": "binary:logistic"}, matrix, 100),
        lambda: lightgbm.train(light, dataset, 100),
    ]
    (seconds, progress), (first, xgb), (second, lgb) = alternate([boosting, *peers], options.repeats)
    predictions = fit.booster(progress).scores(held), xgb.inplace_predict(held), lgb.predict(held)
    areas = [f"AUC {roc_auc_score(test['label'], found):.4f}" for found in predictions]
    work = "boosting alone, one thread"
    rows = [
        line(work, seconds, "XGBoost", first, *areas[:2]),
        line(work, seconds, "LightGBM, quantised", second, *areas[::2]),
    ]
    print_table(HEADER, rows)


def boosting_phase(folder, cpus, workers, repeats):
    train, _ = reference(start_spark(**{"spark.task.cpus": str(cpus)}), folder)
    ours(maxIter=2).fit(train.limit(10_000))
    runs = [
        [ours(numWorkers=count).fit(train).summary.seconds["boost"] for count in workers]
        for _ in range(repeats)
    ]
    return np.median(runs, axis=0).tolist()


def cores(options):
    folder = reference_folder(options.kit, options.work)
    one, two = in_new_process(boosting_phase, folder, 1, (1, 2), options.repeats)
    (threads,) = in_new_process(boosting_phase, folder, 2, (1,), options.repeats)
    print_table(
        HEADER,
        [
            line("boosting, two workers", two, "one core", one),
            line("boosting, one task of two CPUs", threads, "one core", one),
        ],
    )


def shapes(options):
    spark = warmed_up(options)
    deep = reference(spark, reference_folder(options.kit, options.work))

    def lines():
        for work, (train, test), settings in other_shapes(spark, options.kit / "data", options.work):
            yield duel(work, train, test, options.repeats, **settings)[0]
        yield duel("reference, depth 10", *deep, options.repeats, our_params={"maxDepth": 10}, max_depth=10)[
            0
        ]

    print_table(HEADER, lines())


def sizes(options):
    from matplotlib.figure import Figure

    spark, counts = warmed_up(options), (200_000, 2_000_000, 20_000_000)
    rows = []
    for count in counts:
        train, test = reference(spark, reference_folder(options.kit, options.work, count))
        repeats = 1 if count == counts[-1] else options.repeats  # a pair of the largest takes eight minutes
        rows.append(duel(f"{count:,} rows", train, test, repeats)[0])
    print_table(HEADER, rows)
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, place in (("sparkgb", 1), ("xgboost.spark", 3)):
        axes.loglog(counts, [float(row[place]) for row in rows], "o-", label=name)
    axes.set_xticks(counts, [f"{count / 1e6:g}" for count in counts])
    axes.set_yticks([3, 10, 30, 100, 300], [3, 10, 30, 100, 300])
    axes.set(xlabel="million rows", ylabel="seconds for the whole fit", title="Reference workload, two cores")
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(common.ROOT / "docs" / "time_by_rows.png", dpi=110)


if __name__ == "__main__":
    common.run_parts(__doc__, [whole, platforms, partitions, cold, alone, cores, shapes, sizes])
