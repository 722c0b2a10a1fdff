"""Linked workers over Spark Connect, on two executors."""

import os
import signal
import threading
import time

import pytest

from sparkgb import LossError
from sparkgb.engines.resident import timed
from sparkgb.engines.spark import cluster
from tests.application import Application
from tests.data import LogCosh
from tests.engines.faults import (
    Faulty,
    assert_calm,
    at_each_report,
    estimator,
    frame_of,
    freeze_worker,
    kill_executor,
    kill_worker,
    logged,
    teams_in,
    wait_until,
)

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("executors")


@pytest.fixture(scope="module")
def app(scratch):
    settings = {
        "remote": "local-cluster[2,1,1024]",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.deploy.maxExecutorRetries": "-1",
        "spark.local.dir": str(scratch),
    }
    with Application(settings) as started:
        started.run(lambda spark: estimator(maxIter=1).fit(frame_of(spark)) and None)
        yield started


def test_linked_workers_report_and_checkpoint_between_launches(app, scratch, tmp_path):
    @app.run
    def _(spark):
        def stop(progress):
            heard.append(progress.rounds)
            if progress.rounds == 2:
                raise KeyboardInterrupt

        heard, fit = [], estimator(checkpointDir=tmp_path, checkpointInterval=2)
        with pytest.MonkeyPatch.context() as patch, at_each_report(stop), pytest.raises(KeyboardInterrupt):
            patch.setattr(timed, "SHORTEST_LAUNCH", 0.0)
            fit.fit(frame_of(spark))
        with logged() as lines:
            assert_calm(fit.fit(frame_of(spark)))
        assert heard == [1, 2] and "resuming after round 2" in lines[0] and teams_in(lines) == [2], lines

    assert not list(scratch.glob("**/sparkgb-cache-*"))


def test_ctrl_c_stops_the_workers_and_the_session_goes_on(app, scratch, tmp_path):
    @app.run
    def _(spark):
        def stall():
            (tmp_path / "stalled").touch()
            time.sleep(1000)

        def interrupt():
            wait_until((tmp_path / "stalled").exists)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            estimator(Faulty(tmp_path / "calls", stall, (7,))).fit(frame_of(spark))
        with logged() as lines:
            assert_calm(estimator().fit(frame_of(spark)))
        assert teams_in(lines) == [2]

    assert not list(scratch.glob("**/sparkgb-cache-*"))


def test_rounds_before_an_error_are_checkpointed(app, tmp_path):
    @app.run
    def _(spark):
        class Picky(LogCosh):
            def gradient(self, y, f):
                if (tmp_path / "enough").exists():
                    raise KeyError("no more")
                return super().gradient(y, f)

        with (
            at_each_report(lambda _: (tmp_path / "enough").touch()),
            pytest.raises(LossError, match="no more"),
        ):
            estimator(Picky(), checkpointDir=tmp_path / "checks", checkpointInterval=2).fit(frame_of(spark))
        assert list(tmp_path.glob("checks/*/*/part-*"))


def test_slots_that_are_counted_but_never_free(app):
    @app.run
    def _(spark):
        with pytest.MonkeyPatch.context() as patch, logged() as lines:
            patch.setattr(cluster, "slots", lambda spark: 5)  # as spark.default.parallelism can make it
            patch.setattr(timed, "SHORTEST_LAUNCH", 0.0)
            assert_calm(estimator(numWorkers=5, networkTimeout=4).fit(frame_of(spark)))
        assert teams_in(lines) == [5, 2], lines


@pytest.mark.parametrize("fault", [kill_worker, freeze_worker, kill_executor])
def test_a_fit_outlives_its_processes(app, tmp_path, fault):
    @app.run
    def _(spark):
        timeout = 8 if fault is freeze_worker else 60
        with logged() as lines:
            model = estimator(Faulty(tmp_path / "calls", fault, (7,)), networkTimeout=timeout).fit(
                frame_of(spark)
            )
        assert_calm(model)
        assert model.summary.engine == "resident" and any("launched again" in line for line in lines), lines
