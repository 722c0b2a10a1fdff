"""Real executor processes, killed, frozen, busy and cancelled."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest
from pyspark import TaskContext
from pyspark.sql import functions as F

from sparkgb import InputChangedError, LossError
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.resident import live
from sparkgb.engines.resident.messaging import Messenger
from sparkgb.engines.spark import cluster
from tests.application import Application
from tests.engines.faults import (
    Faulty,
    Slow,
    assert_calm,
    at_each_report,
    count_call,
    ctrl_c,
    estimator,
    frame_of,
    freeze_worker,
    holdings,
    kill_all_executors,
    kill_executor,
    kill_worker,
    logged,
    refusing_address,
    slots_taken,
    stalling_loss,
    teams_in,
    wait_until,
)

pytestmark = pytest.mark.cluster

TWO_EXECUTORS = {"spark.master": "local-cluster[2,1,1024]", "spark.deploy.maxExecutorRetries": "-1"}
BOTH = pytest.mark.parametrize("engine", ["resident", "dataframe"])


@pytest.fixture(scope="module")
def application():
    with Application(TWO_EXECUTORS) as started:
        started.run(lambda spark: estimator(engine="dataframe", maxIter=1).fit(frame_of(spark)) and None)
        yield started


@pytest.fixture
def app(application):
    """Every test starts with both executors, and must leave nothing behind."""
    before = application.run(lambda spark: wait_until(lambda: cluster.slots(spark) == 2) and holdings(spark))
    yield application

    @application.run
    def _(spark):
        try:
            wait_until(lambda: holdings(spark) <= before, seconds=30)
        finally:
            assert not holdings(spark) - before


@BOTH
@pytest.mark.parametrize("fault", [kill_worker, kill_executor, freeze_worker])
def test_a_fit_outlives_its_processes(app, tmp_path, engine, fault):
    at = (7, 21)
    timeout = 8 if fault is freeze_worker else 60  # a new executor can be slow to start

    @app.run
    def _(spark):
        with logged() as lines:
            model = estimator(
                Faulty(tmp_path / "calls", fault, at), engine=engine, networkTimeout=timeout
            ).fit(frame_of(spark))
        assert_calm(model)
        assert (tmp_path / "calls").stat().st_size > at[-1]
        if engine == "resident":
            assert model.summary.engine == engine, lines
            assert sum("launched again" in line for line in lines) >= 2
            assert not any("after round 0 " in line for line in lines)


@pytest.mark.parametrize("fault", [kill_worker, kill_executor])
def test_a_process_is_killed_while_the_rows_are_read(app, tmp_path, fault):
    @app.run
    def _(spark):
        def rows(batches):
            if count_call(tmp_path / "calls") == 3:
                fault()
            yield from batches

        frame = frame_of(spark)
        assert_calm(estimator().fit(frame.mapInArrow(rows, frame.schema)))


def test_a_launch_that_counted_a_dead_executor_is_made_smaller(app):
    @app.run
    def _(spark):
        start, slots = live._Launch._start, cluster.slots

        def forget_the_dead(*arguments):
            patch.setattr(cluster, "slots", slots)
            return start(*arguments)

        with pytest.MonkeyPatch.context() as patch, logged() as lines:
            patch.setattr(cluster, "slots", lambda spark: 3)
            patch.setattr(live._Launch, "_start", forget_the_dead)
            model = estimator(maxIter=2, numWorkers=3).fit(frame_of(spark))
        assert_calm(model, rounds=2)
        assert teams_in(lines) == [2] and any("while the workers were starting" in line for line in lines)


@pytest.mark.parametrize("launches", [1, 100], ids=["once", "at every launch"])
def test_an_executor_is_lost_while_the_workers_start(app, tmp_path, launches):
    @app.run
    def _(spark):
        task = live._task

        def dying(assignment, network, address, stored):
            is_first = TaskContext.get().partitionId() == TaskContext.get().attemptNumber() == 0
            if is_first and count_call(tmp_path / "kills") <= launches:
                kill_executor()
            return task(assignment, network, address, stored)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(live, "partial", lambda one, *rest: partial(dying if one is task else one, *rest))
            model = estimator(maxIter=2, networkTimeout=60).fit(frame_of(spark))
        assert_calm(model, rounds=2)
        assert model.summary.engine == ("resident" if launches == 1 else "dataframe")
        assert (tmp_path / "kills").stat().st_size >= min(launches + 1, 3)


def test_a_worker_that_dies_before_it_is_linked_is_not_taken_for_a_blocked_port(app, tmp_path):
    @app.run
    def _(spark):
        connect = Messenger.connect

        def one_has_died(messenger, addresses):
            is_first = count_call(tmp_path / "calls") == 1
            connect(messenger, addresses | {0: nowhere} if is_first else addresses)

        with pytest.MonkeyPatch.context() as patch, logged() as lines, refusing_address() as nowhere:
            patch.setattr(Messenger, "connect", one_has_died)  # only the driver's
            assert_calm(estimator(networkTimeout=5).fit(frame_of(spark)))
        assert any("cannot reach worker 0" in line for line in lines), lines
        assert not any("timed launches" in line for line in lines), lines


def test_an_executor_that_comes_back_is_used_again(app, tmp_path):
    @app.run
    def _(spark):
        def steer(progress):
            if progress.rounds == 1 and count_call(tmp_path / "kills") == 1:
                os.kill(int(next(tmp_path.glob("executor-*")).name.partition("-")[2]), signal.SIGKILL)
            if len(list(tmp_path.glob("executor-*"))) == 3 and teams_in(lines)[-1] == 2:
                (tmp_path / "hurry").touch()

        with logged() as lines, at_each_report(steer):
            assert_calm(estimator(Slow(tmp_path), maxIter=100).fit(frame_of(spark)), rounds=100)
        assert (tmp_path / "hurry").exists(), lines


def test_a_resident_fit_waits_for_new_executors_when_all_are_lost(app, tmp_path):
    @app.run
    def _(spark):
        loss = Faulty(tmp_path / "calls", kill_all_executors, (7,))
        model = estimator(loss, networkTimeout=60).fit(frame_of(spark))
        assert_calm(model)
        assert model.summary.engine == "resident"


def test_launches_that_make_no_progress_hand_over_to_dataframe(app):
    def kill_if_resident():
        if "resident" in TaskContext.get().getLocalProperty("spark.job.description"):
            kill_worker()

    @app.run
    def _(spark):
        with logged() as lines:
            model = estimator(Faulty(os.devnull, kill_if_resident, (0,)), maxIter=2).fit(frame_of(spark))
        assert_calm(model, rounds=2)
        assert model.summary.engine == "dataframe" and any("made no progress" in line for line in lines)


def test_a_slow_worker_is_waited_for(app, tmp_path):
    @app.run
    def _(spark):
        with logged() as lines:
            slow = Faulty(tmp_path / "calls", lambda: time.sleep(12), (5,))
            assert_calm(estimator(slow, engine="resident", networkTimeout=4).fit(frame_of(spark)))
        assert not any("again" in line for line in lines)


def test_a_fit_goes_on_with_the_free_slots_and_takes_the_others_when_they_are(app, tmp_path):
    @app.run
    def _(spark):
        def steer(progress):
            (tmp_path / ("free" if teams_in(lines) == [1] else "hurry")).touch()

        with slots_taken(spark, 1, tmp_path), logged() as lines, at_each_report(steer):
            model = estimator(Slow(tmp_path), maxIter=100, networkTimeout=8).fit(frame_of(spark))
        assert_calm(model, rounds=100)
        assert teams_in(lines) == [1, 2] and any("only 1 of 2 workers" in line for line in lines), lines


@BOTH
def test_waiting_for_a_slot_is_not_being_stuck(app, tmp_path, engine):
    @app.run
    def _(spark):
        blocks = Dataset.blocks

        def behind_another_job(*arguments):
            if count_call(tmp_path / "calls") == 1:
                stack.enter_context(slots_taken(spark, 2, tmp_path))
                arguments[0].jobs.allowance = 6
                threading.Timer(12, (tmp_path / "free").touch).start()
            return blocks(*arguments)

        with ExitStack() as stack, pytest.MonkeyPatch.context() as patch, logged() as lines:
            patch.setattr(Dataset, "blocks", behind_another_job)
            model = estimator(maxIter=1, engine=engine).fit(frame_of(spark))
        assert_calm(model, rounds=1)
        assert model.summary.engine == engine and not any("again" in line for line in lines), lines


def test_too_few_ports(app):
    @app.run
    def _(spark):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            one_port = "{0}-{0}".format(probe.getsockname()[1])
        with logged() as lines:
            assert_calm(estimator(portRange=one_port).fit(frame_of(spark)))
        assert teams_in(lines)[-1] == 1 and any("within portRange" in line for line in lines), lines


def test_several_fits_at_once(app):
    @app.run
    def _(spark):
        fits = [
            estimator(maxIter=rounds, engine=engine)
            for rounds, engine in enumerate(["dataframe", *["resident"] * 3], 2)
        ]
        frame = frame_of(spark)
        with ThreadPoolExecutor(4) as pool:
            for rounds, model in enumerate(pool.map(lambda one: one.fit(frame), fits), 2):
                assert_calm(model, rounds)


@BOTH
def test_input_that_changes_on_recomputation_is_an_error(app, tmp_path, engine):
    @app.run
    def _(spark):
        frame = frame_of(spark).withColumn("b", F.udf(lambda: time.time() % 1, "double")())
        with pytest.raises(InputChangedError, match="write it out first"):
            estimator(Faulty(tmp_path / "calls", kill_all_executors, (7,)), engine=engine).fit(frame)


@BOTH
def test_rows_that_are_recomputed_into_other_blocks_are_placed_again(app, engine):
    @app.run
    def _(spark):
        blocks, calls = Dataset.blocks, []

        def doubled_once(self, binner, partitions):
            calls.append(frame := blocks(self, binner, partitions))
            return frame.union(frame).repartition(partitions) if len(calls) == 1 else frame

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Dataset, "blocks", doubled_once)
            assert_calm(estimator(engine=engine, maxIter=2).fit(frame_of(spark)), rounds=2)
        assert len(calls) == 2


@BOTH
def test_a_loss_that_raises_on_one_worker_is_not_retried(app, tmp_path, engine):
    @app.run
    def _(spark):
        from tests.data import LogCosh

        class Picky(LogCosh):
            def gradient(self, y, f):
                if f.min() < f.max() and count_call(tmp_path / "calls") == 1:
                    raise KeyError("not like this")
                return super().gradient(y, f)

        with pytest.raises(LossError, match="Picky.gradient raised KeyError: 'not like this'"):
            estimator(Picky(), engine=engine).fit(frame_of(spark))


@BOTH
@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
def test_a_cancelled_fit_stops_and_the_session_goes_on(app, tmp_path, engine, how):
    @app.run
    def _(spark):
        loss = stalling_loss(tmp_path, spark.sparkContext.cancelAllJobs if how == "cancel" else ctrl_c)
        with pytest.raises(
            KeyboardInterrupt if how == "ctrl-c" else Exception,
            match="cancelled" if how == "cancel" else None,
        ):
            estimator(loss, engine=engine).fit(frame_of(spark))
        assert_calm(estimator(engine="resident").fit(frame_of(spark)))


def test_fifty_fits_leave_nothing(app):
    @app.run
    def _(spark):
        frame = frame_of(spark).coalesce(1)
        for number in range(50):
            assert_calm(
                estimator(maxIter=1, engine="resident" if number % 5 else "dataframe").fit(frame), rounds=1
            )
