"""Applications that are set up in other ways."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from sparkgb import GBTClassifier
from sparkgb.engines.resident import live
from sparkgb.engines.resident.failures import Unreachable
from sparkgb.engines.spark import cluster
from tests.application import Application
from tests.data import FEATURES, messy, train
from tests.engines.faults import (
    Faulty,
    Slow,
    assert_calm,
    at_each_report,
    estimator,
    frame_of,
    logged,
    teams_in,
    wait_until,
)
from tests.frames import to_frame

pytestmark = pytest.mark.cluster


def autoscaling(master, **settings):
    usual = {"enabled": "true", "shuffleTracking.enabled": "true", "executorIdleTimeout": "5s"}
    dynamic = {f"spark.dynamicAllocation.{name}": value for name, value in (usual | settings).items()}
    return Application({"spark.master": master, "spark.executor.cores": "1", **dynamic})


@pytest.mark.floor
def test_a_fit_takes_up_executors_that_arrive_and_lets_them_all_go(tmp_path):
    with autoscaling("local-cluster[2,1,1024]") as app:

        @app.run
        def _(spark):
            def steer(progress):
                if teams_in(lines)[-1] == 2:
                    (tmp_path / "hurry").touch()

            assert cluster.slots(spark) == 0
            frame = frame_of(spark, partitions=1)  # so that reading it asks for one executor only
            with logged() as lines, at_each_report(steer):
                assert_calm(estimator(Slow(tmp_path), maxIter=100).fit(frame), rounds=100)
            assert teams_in(lines) == [1, 2], lines
            wait_until(lambda: cluster.slots(spark) == 0, seconds=60)

            shuffled = frame_of(spark)
            assert_calm(estimator(engine="dataframe", maxIter=2).fit(shuffled), rounds=2)
            wait_until(lambda: cluster.slots(spark) == 0, seconds=60)


@pytest.mark.parametrize("limit", [{"maxExecutors": "1"}, {"executorAllocationRatio": "0.5"}], ids=str)
def test_workers_that_can_never_all_run_at_once(tmp_path, limit):
    with autoscaling("local-cluster[2,1,1024]", **limit) as app:

        @app.run
        def _(spark):
            with at_each_report(lambda progress: progress.rounds == 4 and (tmp_path / "hurry").touch()):
                model = estimator(Slow(tmp_path), maxIter=100, numWorkers=3).fit(frame_of(spark))
            assert_calm(model, rounds=100)
            assert model.summary.engine == "resident"


def test_two_applications_share_a_cluster():
    def fit(spark):
        model = estimator(maxIter=30).fit(frame_of(spark))
        assert_calm(model, rounds=30)
        assert model.summary.engine == "resident"

    with autoscaling("local-cluster[2,1,1024]") as first:
        master = first.run(master_of_local_cluster)
        with autoscaling(master) as second, ThreadPoolExecutor(2) as pool:
            for done in [pool.submit(app.run, fit) for app in (first, second)]:
                done.result()


def master_of_local_cluster(spark):
    backend = spark.sparkContext._jsc.sc().schedulerBackend()
    masters = backend.getClass().getDeclaredField("masters")
    masters.setAccessible(True)
    return masters.get(backend)[0]


def test_two_threads_that_each_get_half_the_slots():
    with Application({"spark.master": "local-cluster[2,1,1024]", "spark.scheduler.mode": "FAIR"}) as app:

        @app.run
        def _(spark):
            wait_until(lambda: cluster.slots(spark) == 2)
            start, together = live._Launch._start, threading.Barrier(2)
            waited = threading.local()

            def at_the_same_moment(*arguments):
                if not vars(waited).setdefault("times", []):
                    waited.times.append(together.wait())
                return start(*arguments)

            def fit(pool_name):
                spark.sparkContext.setLocalProperty("spark.scheduler.pool", pool_name)
                return estimator(networkTimeout=8).fit(frame_of(spark))

            with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
                patch.setattr(live._Launch, "_start", at_the_same_moment)
                for model in pool.map(fit, "ab"):
                    assert_calm(model)
                    assert model.summary.engine == "resident"


def test_speculation(tmp_path):
    eager = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.1",
        "spark.speculation.multiplier": "1",
        "spark.speculation.task.duration.threshold": "500ms",  # or no task of a launch would be copied
    }
    with Application(
        {"spark.master": "local-cluster[2,2,1024]", "spark.executor.cores": "2", **eager}
    ) as app:

        @app.run
        def _(spark):
            wait_until(lambda: cluster.slots(spark) == 4)
            for engine in ("resident", "dataframe"):
                slow = Faulty(tmp_path / engine, lambda: time.sleep(3), (3, 6))
                assert_calm(estimator(slow, engine=engine, maxIter=3).fit(frame_of(spark)), rounds=3)
            with pytest.MonkeyPatch.context() as patch, logged() as lines:
                patch.setattr(live.LiveLaunches, "run", Mock(side_effect=Unreachable("the driver is hidden")))
                slow = Faulty(tmp_path / "timed", lambda: time.sleep(3), (3, 6))
                assert_calm(estimator(slow, maxIter=3).fit(frame_of(spark)), rounds=3)
            assert not any("again" in line for line in lines), lines


def test_a_task_with_two_cpus():
    with Application({"spark.master": "local[2]", "spark.task.cpus": "2"}) as app:

        @app.run
        def _(spark):
            table = messy(classes=40, rows=40000)  # enough for several blocks
            model = GBTClassifier(featuresCols=FEATURES, maxIter=2, maxDepth=2).fit(to_frame(spark, table))
            assert model.booster.to_json() == train(table, True, rounds=2, max_depth=2).to_json()


def test_the_same_program_resumes_after_its_driver_is_killed(tmp_path):
    def program(spark):
        stalls_once = Faulty(tmp_path / "calls", lambda: time.sleep(1000), (20,))
        with logged() as lines:
            model = estimator(stalls_once, checkpointDir=tmp_path / "saved", checkpointInterval=4).fit(
                frame_of(spark)
            )
        assert_calm(model)
        return lines

    with Application({"spark.master": "local[2]"}) as app:
        app.begin(program)
        wait_until(lambda: list(tmp_path.glob("saved/*/*/part-*")))
        app.kill()
    with Application({"spark.master": "local[3]"}) as app:
        (tmp_path / "calls").write_bytes(bytes(100))
        assert any("resuming after round" in line for line in app.run(program))


def test_executors_on_hosts_of_their_own():
    """See tests/engines/namespaces.py."""
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if (
        not shutil.which("ip")
        or not shutil.which("unshare")
        or subprocess.run([*isolated, "true"]).returncode
    ):
        pytest.skip("needs iproute2 and the right to make network namespaces")
    command = [*isolated, sys.executable, "-m", "tests.engines.namespaces"]
    environment = os.environ | {"SPARK_LOCAL_IP": "10.77.0.1"}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.stdout.splitlines()[-3:] == ["linked", "silent link", "blocked ports"], done.stderr[-4000:]
