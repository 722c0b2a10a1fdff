"""Faults that strike from inside a Python worker, at a chosen moment."""

import logging
import os
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from pyspark import TaskContext

from sparkgb import GBTRegressor
from sparkgb.core.boost.losses.regression import Squared
from sparkgb.ml.reporting import ProgressDisplay
from tests.data import FEATURES, messy, train
from tests.frames import to_frame

TABLE = messy(2000)
ROUNDS = 12


def kill_worker():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze_worker():
    os.kill(os.getpid(), signal.SIGSTOP)


def kill_executor():
    _own_executor().kill()
    kill_worker()


def kill_all_executors():
    """No stored row survives this, wherever Spark happened to put it."""
    for process in _own_executor().parent().children():
        if _is_executor(process):
            process.kill()
    kill_worker()


def _own_executor():
    return next(filter(_is_executor, psutil.Process().parents()))


def _is_executor(process):
    return process.name() == "java" and any(
        "CoarseGrainedExecutorBackend" in word for word in process.cmdline()
    )


def count_call(file):
    """1 for the first call with this file in any process, then 2, and so on."""
    with open(file, "ab", buffering=0) as calls:
        calls.write(b".")
        return calls.tell()


class Faulty(Squared):
    """The squared loss, which calls `fault` on the calls numbered `at`."""

    def __init__(self, file=None, fault=None, at=()):
        vars(self).update(file=file, fault=fault, at=at)

    def terms(self, y, f):
        if self.file and count_call(self.file) in self.at:
            self.fault()
        return super().terms(y, f)


class Slow(Squared):
    """The squared loss at a crawl, until `folder` holds "hurry". It notes there which executors called it."""

    def __init__(self, folder):
        self.__dict__["folder"] = folder

    def terms(self, y, f):
        if TaskContext.get():
            (self.folder / f"executor-{_own_executor().pid}").touch()
            time.sleep(0 if (self.folder / "hurry").exists() else 1)
        return super().terms(y, f)


@contextmanager
def at_each_report(action):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ProgressDisplay, "__call__", lambda _, progress: action(progress))
        yield


@contextmanager
def slots_taken(spark, count, folder):
    """By another job of this application."""

    def occupy(number):
        (folder / f"busy-{number}").touch()
        wait_until((folder / "free").exists, seconds=500)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(spark.sparkContext.parallelize(range(count), count).foreach, occupy)
        try:
            wait_until(lambda: len(list(folder.glob("busy-*"))) == count)
            yield
        finally:
            (folder / "free").touch()


@contextmanager
def refusing_address():
    """A port of our own on which nobody listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.9", 0))
        yield "tcp://{}:{}".format(*reserved.getsockname())


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def stalling_loss(folder, interrupt):
    """It stalls in the middle of a fit, and a thread then calls `interrupt` on the driver."""

    def stall():
        (folder / "stalled").touch()
        time.sleep(1000)

    def watch():
        wait_until((folder / "stalled").exists)
        interrupt()

    threading.Thread(target=watch).start()
    return Faulty(folder / "calls", stall, (7,))


def teams_in(lines):
    """The numbers of workers that the log announced."""
    return [int(found[1]) for line in lines if (found := re.match(r"engine: resident, with (\d+)", line))]


def estimator(loss=None, **params):
    usual = {
        "featuresCols": FEATURES,
        "lossType": loss or Faulty(),
        "maxIter": ROUNDS,
        "maxDepth": 1,
        "numWorkers": 2,
    }
    return GBTRegressor(**usual | params)


def frame_of(spark, partitions=4):
    frame = to_frame(spark, TABLE)
    return frame.repartition(partitions) if partitions > 1 else frame.coalesce(1)


def assert_calm(model, rounds=ROUNDS):
    assert model.booster.to_json() == train(TABLE, loss=Faulty(), rounds=rounds, max_depth=1).to_json()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


@contextmanager
def logged():
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("sparkgb").addHandler(handler)
    try:
        yield lines
    finally:
        logging.getLogger("sparkgb").removeHandler(handler)


def holdings(spark):
    """The threads, ports, cached blocks, jobs and files that a fit could leave behind."""
    context, own = spark.sparkContext, psutil.Process()
    found = {("cached", rdd) for rdd in context._jsc.getPersistentRDDs()}
    found |= {("job", job) for job in context.statusTracker().getActiveJobsIds()}
    found |= {
        ("thread", thread.name) for thread in threading.enumerate() if "process_request" not in thread.name
    }
    found |= {("file", file.name) for file in Path(context._temp_dir).iterdir()}
    for process in [own, *own.children(recursive=True)]:
        try:
            if "python" in process.name() and (process == own or "python" in process.parent().name()):
                links = process.net_connections("all")
                found |= {
                    ("port", link.laddr)
                    for link in links
                    if link.status == "LISTEN" or "@sparkgb" in str(link.laddr)
                }
                found |= {
                    ("zmq", thread.id)
                    for thread in process.threads()
                    if "ZMQ" in psutil.Process(thread.id).name()
                }
                found |= {("frozen", process.pid)} if process.status() == psutil.STATUS_STOPPED else set()
        except psutil.NoSuchProcess:
            pass
    return found
