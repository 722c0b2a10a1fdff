"""Faults, memory and long fits: python -m benchmarks.sturdiness KIT. It needs Linux."""

import random
import threading
import time
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from pyspark.ml.feature import HashingTF
from pyspark.sql import functions as F

from benchmarks.common import (
    print_table,
    reference,
    reference_folder,
    run_parts,
    start_spark,
    timed,
)
from benchmarks.duels import ours, score_all, xgboost_spark
from benchmarks.sessions import session
from sparkgb.ml.reporting import ProgressDisplay


def own_processes(word):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if word in " ".join(process.cmdline()) else []
    return found


def chaos(options):
    """Each fit has an executor or a Python worker killed, once or twice, at seeded random moments."""
    folder, rows = reference_folder(options.kit, options.work, 200_000), []
    for kind in ("fixed executors", "dynamic allocation", "Connect, two executors"):
        with session(kind, **{"spark.log.level": "OFF"}) as run:
            rows.append([kind, *run(struck_fits, folder)])
    print_table(["Session", "fits", "kills", "equal to the calm model", "slowest, s"], rows)


def struck_fits(spark, folder):
    train, _ = reference(spark, folder)
    engines = {"dataframe": ours(engine="dataframe", maxIter=10, maxDepth=1), "auto": ours(numWorkers=2)}
    engines["auto"].fit(train)
    calm = {name: timed(estimator.fit, train) for name, estimator in engines.items()}
    chance, same, kills, slowest = random.Random(0), 0, 0, 0.0

    def strike(word, choice):
        nonlocal kills
        with suppress(psutil.Error, ZeroDivisionError):
            victims = own_processes(word)
            victims[choice % len(victims)].kill()
            kills += 1

    for number in range(20):
        name = "dataframe" if number % 4 == 3 else "auto"
        words = chance.choices(["CoarseGrainedExecutorBackend", "pyspark.daemon"], k=chance.randint(1, 2))
        timers = [
            threading.Timer(chance.uniform(0, calm[name][0]), strike, (word, chance.randrange(99)))
            for word in words
        ]
        for timer in timers:
            timer.start()
        seconds, model = timed(engines[name].fit, train)
        for timer in timers:
            timer.join()
        same, slowest = (
            same + (model.booster.to_json() == calm[name][1].booster.to_json()),
            max(slowest, seconds),
        )
    return [20, kills, same, f"{slowest:.0f}"]


@contextmanager
def worker_peaks():
    """The most MiB that any one Python worker held: all of its memory, and that which no file backs."""
    peaks, done = {"VmHWM": 0, "RssAnon": 0}, threading.Event()

    def watch():
        while not done.wait(0.25):
            for process in own_processes("pyspark.daemon") + own_processes("-m tests.engines"):
                with suppress(OSError):
                    for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                        if (name := line.partition(":")[0]) in peaks:
                            peaks[name] = max(peaks[name], int(line.split()[1]) // 1024)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def measured_fit(spark, make, params, small, folder, copies=1):
    make(**{name: 2 if name == "maxIter" else value for name, value in params.items()}).fit(
        reference(spark, small)[0]
    )
    rows = reduce(lambda one, other: one.union(other), [reference(spark, folder)[0]] * copies)
    with worker_peaks() as peaks:
        seconds, model = timed(make(**params).fit, rows)
    return [model.summary.engine if make is ours else "", f"{seconds:.1f}", *peaks.values()]


def memory(options):
    small, usual, large = (
        reference_folder(options.kit, options.work, rows) for rows in (200_000, 2_000_000, 20_000_000)
    )
    resident, dataframe = {"engine": "resident", "maxIter": 100}, {"engine": "dataframe", "maxIter": 9}
    cases = {
        "xgboost.spark, 2 million rows": (xgboost_spark, {}, small, usual),
        "resident, 2 million": (ours, resident, small, usual),
        "resident, 20 million": (ours, resident, small, large),
        "dataframe, 9 rounds, 2 million": (ours, dataframe, small, usual),
        "dataframe, 9 rounds, 20 million": (ours, dataframe, small, large),
        "locked down, 9 rounds, 20 million": (ours, {"maxIter": 9}, small, large),
        "locked down, 9 rounds, 40 million": (ours, {"maxIter": 9}, small, large, 2),
    }
    rows = []
    for name, case in cases.items():
        with session("locked down" if "locked" in name else "classic") as run:
            rows.append([name, *run(measured_fit, *case)])
    print_table(
        ["Reference workload", "engine", "seconds", "worker's peak, MiB", "anonymous peak, MiB"], rows
    )


def hashed(options):
    """200,000 texts of 50 words, drawn with Zipf's law from a million."""
    spark = start_spark()
    words = F.transform(
        F.sequence(F.lit(1), F.lit(50)),
        lambda i: F.floor(F.pow(1e6, F.pmod(F.xxhash64("id", i), F.lit(2**20)) / 2**20)),
    )
    texts = spark.range(200_000, numPartitions=2).select(words.cast("array<long>").alias("words"))
    texts = texts.withColumn(
        "label", (F.size(F.filter("words", lambda word: (word % 7 == 3) & (word < 300))) > 2).cast("double")
    )
    frame = HashingTF(inputCol="words", outputCol="features").transform(texts)
    with worker_peaks() as peaks:
        seconds, model = timed(ours().fit, frame)
        scoring, _ = timed(score_all, model, frame)
    print_table(
        ["HashingTF features", "fit, s", "transform, s", "worker's peak, MiB"],
        [[model.numFeatures, f"{seconds:.0f}", f"{scoring:.0f}", peaks["VmHWM"]]],
    )


def long(options):
    train, _ = reference(start_spark(), reference_folder(options.kit, options.work, 200_000))
    moments = []
    with mock.patch.object(ProgressDisplay, "__call__", lambda *_: moments.append(time.perf_counter())):
        ours(engine="dataframe", maxIter=500, maxDepth=1).fit(train)
    print_table(
        ["Rounds", *(f"{start + 1}-{start + 100}" for start in range(0, 500, 100))],
        [["dataframe, stumps, s", *np.diff(moments[::100]).round(1)]],
    )


if __name__ == "__main__":
    run_parts(__doc__, [chaos, memory, hashed, long])
