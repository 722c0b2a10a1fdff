"""Time beside the peers: python -m benchmarks.speed KIT

All get 100 rounds of depth 6, step 0.1, L2 1, 255 bins and two cores. Runs alternate, and times are medians.
"""

import tempfile
from collections import Counter
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.ml import classification

from benchmarks import common
from benchmarks.boosting import alone, cores, defaults
from benchmarks.common import in_new_process, print_table, reference, reference_folder, start_spark, timed
from benchmarks.duels import (
    HEADER,
    alternate,
    by_default,
    compute,
    duel,
    line,
    ours,
    quality,
    score_all,
    warmed_up,
    xgboost_spark,
)
from benchmarks.platforms import partitions, platforms
from benchmarks.shapes import other_shapes
from benchmarks.sweep import commands, sweep
from sparkgb import GBTClassifier, RandomForestClassifier
from sparkgb.core.boost import training
from sparkgb.core.boost.local import LocalEngine
from sparkgb.ml.udfs import as_rows, struct_udf
from tests.frames import jobs_of


def jobs_a_round(train, params):
    """The first round also places the rows, and is left out."""
    _, jobs = jobs_of(train.sparkSession, lambda: ours(engine="dataframe", maxIter=8, **params).fit(train))
    rounds = Counter(job.partition(",")[0] for job in jobs if job.startswith("sparkgb: round"))
    del rounds["sparkgb: round 1"]
    return max(rounds.values())


def only_receive(model, frame):
    """A UDF that gets what `transform` does, and returns a zero for each row."""

    def zeros(columns):
        return {"zero": pa.array(np.zeros(len(columns["values"])))}

    received = struct_udf(frame.sparkSession, model._inputs(frame)[0], zeros, {"zero": "double"})
    compute(as_rows(frame).select(received["zero"]))


def whole(options):
    spark, folder = warmed_up(options), reference_folder(options.kit, options.work)
    (train, test), plain = reference(spark, folder), spark.read.parquet(str(folder / "train"))
    by_column = {"featuresCols": plain.columns[:-1]}
    fits = {
        "usual": (ours(), train),
        "peer": (xgboost_spark(), train),
        "full": (by_default(), train),
        "half": (ours(subsamplingRate=0.5), train),
        "peer's half": (xgboost_spark(subsample=0.5), train),
        "columns": (ours(**by_column), plain),
        "columns' half": (ours(subsamplingRate=0.5, **by_column), plain),
    }
    results = dict(
        zip(
            fits,
            alternate([partial(one.fit, rows) for one, rows in fits.values()], options.repeats),
            strict=True,
        )
    )
    areas = {name: quality(results[name][1], test) for name in fits if fits[name][1] is train}
    rows = [
        line(work, results[own][0], title, results[other][0], areas.get(own, ""), areas.get(other, ""))
        for work, own, title, other in (
            ("fit", "usual", "xgboost.spark", "peer"),
            ("fit, sampledSearch=False", "full", "xgboost.spark", "peer"),
            ("fit, subsamplingRate=0.5", "half", "xgboost.spark", "peer's half"),
            ("fit, subsamplingRate=0.5", "half", "sparkgb without it", "usual"),
            ("the same from plain columns", "columns' half", "sparkgb without it", "columns"),
        )
    ]
    model, peer = results["usual"][1], results["peer"][1]
    actions = [
        partial(score_all, model, train),
        partial(score_all, peer, train),
        partial(only_receive, model, train),
    ]
    (seconds, _), (peer_seconds, _), (least, _) = alternate(actions, options.repeats)
    rows += [
        line("transform", seconds, "xgboost.spark", peer_seconds),
        line("transform", seconds, "a UDF that only receives", least),
    ]
    print_table(HEADER, rows)
    print_phases(model)


def print_phases(model):
    seconds = model.summary.seconds
    print_table(
        ["Seconds by phase", *seconds], [[model.summary.engine, *(f"{x:.1f}" for x in seconds.values())]]
    )


def mllib(options):
    train, test = reference(warmed_up(options), reference_folder(options.kit, options.work))
    fits = [partial(by_default(engine=engine).fit, train) for engine in ("resident", "dataframe")]
    (resident, model), (dataframe, same) = alternate(fits, options.repeats)
    assert same.booster.to_json() == model.booster.to_json()
    peer, slow = timed(classification.GBTClassifier(maxIter=100, maxDepth=6, maxBins=255).fit, train)
    scoring = alternate([partial(score_all, one, train) for one in (model, slow)], options.repeats)
    qualities = quality(model, test), quality(slow, test)
    rows = [
        line("fit, resident", resident, "MLlib", peer, *qualities),
        line("fit, dataframe", dataframe, "MLlib", peer, *qualities),
        line("transform", scoring[0][0], "MLlib", scoring[1][0]),
    ]
    print_table(HEADER, rows)
    print_phases(same)
    shapes = {
        "depth 6": {},
        "depth 6, 31 leaves": {"maxLeaves": 31},
        "depth 10, 256 leaves": {"maxDepth": 10, "maxLeaves": 256},
    }
    print_table(
        ["dataframe", "most jobs in a round"],
        [[name, jobs_a_round(train, more)] for name, more in shapes.items()],
    )


def forest(options):
    train, test = reference(warmed_up(options), reference_folder(options.kit, options.work))
    kinds, rows = (RandomForestClassifier, classification.RandomForestClassifier), []
    for trees, depth in ((100, 6), (20, 5)):
        fits = [
            partial(kind(numTrees=trees, maxDepth=depth, maxBins=255, seed=0).fit, train) for kind in kinds
        ]
        (seconds, model), (peer, theirs) = alternate(fits, 1 if trees == 100 else options.repeats)
        work = f"random forest, {trees} trees of depth {depth}"
        rows.append(line(work, seconds, "MLlib", peer, quality(model, test), quality(theirs, test)))
    print_table(HEADER, rows)


def cpu_seconds(action):
    """Of this process, the JVM and the Python workers."""

    def so_far():
        return sum(sum(one.cpu_times()[:4]) for one in [psutil.Process(), *psutil.Process().children(True)])

    before = so_far()
    action()
    return so_far() - before


def columns(options):
    spark, path = warmed_up(options), options.work / "columns.parquet"
    x = np.random.default_rng(0).normal(size=(5000, 500))
    pq.write_table(pa.table({f"f{place}": own for place, own in enumerate(x)} | {"label": x[0] > 0}), path)
    frame = spark.read.parquet(str(path))
    actions = (
        partial(GBTClassifier(featuresCols=frame.columns[:-1], maxIter=5).fit, frame),
        partial(compute, frame),
    )
    runs = np.median([list(map(cpu_seconds, actions)) for _ in range(options.repeats)], axis=0)
    print_table(["CPU seconds, 500 rows of 5,000 columns", "fit", "reading alone"], [["", *runs.round(1)]])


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
        [uncached(first_fit, make, folder) for make in (by_default, xgboost_spark)]
        for _ in range(options.repeats)
    ]
    seconds, peer = np.median(runs, axis=0)
    print_table(HEADER, [line("first fit, empty compile cache", seconds, "xgboost.spark", peer)])
    print(f"Compiling alone: {uncached(compiling, folder):.1f} s\n", flush=True)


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
    contenders = {
        "sparkgb": by_default(),
        "sparkgb, sampledSearch=True": ours(),
        "xgboost.spark": xgboost_spark(),
    }
    rows, times = [], []
    for count in counts:
        train, test = reference(spark, reference_folder(options.kit, options.work, count))
        repeats = 1 if count == counts[-1] else options.repeats  # a turn at the largest takes seven minutes
        *own, (peer, theirs) = alternate([partial(one.fit, train) for one in contenders.values()], repeats)
        area = quality(theirs, test)
        rows += [
            line(f"{count:,} rows, {name}", seconds, "xgboost.spark", peer, quality(model, test), area)
            for name, (seconds, model) in zip(contenders, own, strict=False)
        ]
        times.append([*(seconds for seconds, _ in own), peer])
    print_table(HEADER, rows)
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(counts, times, "o-", label=list(contenders))
    axes.set_xticks(counts, [f"{count / 1e6:g}" for count in counts])
    axes.set_yticks([3, 10, 30, 100, 300], [3, 10, 30, 100, 300])
    axes.set(xlabel="million rows", ylabel="seconds for the whole fit", title="Reference workload, two cores")
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(common.ROOT / "docs" / "time_by_rows.png", dpi=110)


if __name__ == "__main__":
    common.run_parts(
        __doc__,
        [
            whole,
            sizes,
            cold,
            alone,
            cores,
            defaults,
            shapes,
            forest,
            columns,
            mllib,
            sweep,
            commands,
            platforms,
            partitions,
        ],
    )
