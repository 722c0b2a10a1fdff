"""What the benchmarks share."""

import argparse
import logging
import os
import platform
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parent.parent
NOT_FEATURES = ("label", "is_test", "exposure", "qid")


def start_spark(master="local[2]", is_remote=False, **settings):
    from pyspark.sql import SparkSession

    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] = str(ROOT)
    usual = {
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.remote(master) if is_remote else SparkSession.builder.master(master)
    with warnings.catch_warnings(action="ignore"):  # Connect sets them all again once its server runs
        spark = builder.config(map={"spark.log.level": "ERROR"} | usual | settings).getOrCreate()
    logging.getLogger("sparkgb").setLevel(logging.ERROR)
    return spark


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def print_versions():
    names = ("pyspark", "numba", "numpy", "xgboost", "xgboost-cpu", "lightgbm", "scikit-learn")
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    print(f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores\n", flush=True)


def reference_folder(kit, work, rows=2_000_000):
    """Has the kit's script write the reference workload, unless it is there already."""
    folder = work / f"reference-{rows}"
    if not (folder / "test").exists():
        subprocess.run([sys.executable, kit / "reference_workload.py", folder, str(rows)], check=True)
    return folder


def assembled(frame):
    from pyspark.ml.feature import VectorAssembler

    features = [name for name in frame.columns if name not in NOT_FEATURES]
    others = [name for name in frame.columns if name in NOT_FEATURES]
    return (
        VectorAssembler(inputCols=features, outputCol="features").transform(frame).select("features", *others)
    )


def reference(spark, folder):
    return [assembled(spark.read.parquet(str(folder / part))) for part in ("train", "test")]


def timed(action, *arguments):
    started = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - started, result


def in_new_process(function, *arguments, **environment):
    """A process can start only one JVM, and compiles only once."""
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_parts(description, parts):
    """The command line of a benchmark whose parts each take the options and print a table."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("kit", type=Path, help="a folder with reference_workload.py and data/")
    parser.add_argument("parts", nargs="*", default=list(by_name), help=f"any of {', '.join(by_name)}")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "benchmarks", help="for generated data")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_versions()
    for name in options.parts:
        in_new_process(by_name[name], options)
