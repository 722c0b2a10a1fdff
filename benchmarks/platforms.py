"""Time on each kind of session, and from many small partitions."""

import tempfile
import time

import numpy as np

from benchmarks import common
from benchmarks.common import print_table, reference, reference_folder, timed
from benchmarks.duels import HEADER, alternate, line, ours, warmed_up, xgboost_spark
from benchmarks.sessions import announced_workers, session
from sparkgb import GBTClassifier
from sparkgb.engines.spark import cluster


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
