"""Applications that are set up in other ways."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sparkgb import EngineError, GBTClassifier
from sparkgb.engines.spark import cluster
from tests.application import Application
from tests.data import FEATURES, messy, train
from tests.engines.faults import Faulty, assert_calm, estimator, frame_of, logged, wait_until
from tests.frames import to_frame

pytestmark = pytest.mark.cluster


def test_dynamic_allocation():
    dynamic = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    }
    with Application({"spark.master": "local-cluster[2,1,1024]", **dynamic}) as app:

        @app.run
        def _(spark):
            with pytest.raises(EngineError, match="dynamic allocation"):
                estimator(engine="resident").fit(frame_of(spark))
            with logged() as lines:
                assert_calm(estimator(maxIter=3).fit(frame_of(spark)), rounds=3)
            assert any("dataframe, because dynamic allocation" in line for line in lines)


def test_speculation(tmp_path):
    eager = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.1",
        "spark.speculation.multiplier": "1",
    }
    with Application({"spark.master": "local-cluster[2,2,1024]", **eager}) as app:

        @app.run
        def _(spark):
            wait_until(lambda: cluster.slots(spark) == 4)
            for engine in ("resident", "dataframe"):
                slow = Faulty(tmp_path / engine, lambda: time.sleep(3), (3, 6))
                assert_calm(estimator(slow, engine=engine, maxIter=3).fit(frame_of(spark)), rounds=3)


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
