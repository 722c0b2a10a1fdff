"""Fits on two executors of a platform that allows next to nothing. See tests/engines/locked_down.py."""

import shutil
import socket
import time
from datetime import datetime, timedelta

import numpy as np
import pytest

from sparkgb import EngineError, GBTClassifier, GBTRegressionModel, GBTRegressor, RankingEvaluator
from sparkgb.engines.resident import team, timed
from tests.application import Application
from tests.core.test_calibrating import calibrate
from tests.data import purchases, train
from tests.engines import locked_down
from tests.engines.faults import (
    TABLE,
    Faulty,
    assert_calm,
    at_each_report,
    count_call,
    estimator,
    frame_of,
    logged,
    teams_in,
)
from tests.engines.locked_down import refusing
from tests.frames import columns_of, to_frame
from tests.ml.estimators.test_tasks import TASKS, without_spark

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not locked_down.IS_POSSIBLE, reason="the sandbox needs Linux's seccomp"),
]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("executors")


@pytest.fixture(scope="module")
def application(scratch):
    settings = {"remote": "local-cluster[2,1,1024]", "spark.local.dir": str(scratch), **locked_down.SETTINGS}
    with Application(settings) as started:
        started.run(lambda spark: estimator(maxIter=1).fit(frame_of(spark)) and None)
        yield started


@pytest.fixture
def run(application, scratch):
    def locked(scenario, but=()):
        @application.run
        def _(spark):
            with refusing(spark, but):
                scenario(spark)

        assert not list(scratch.glob("**/sparkgb-cache-*"))

    return locked


def swell():
    return np.ones(2**27), time.sleep(5)


def counted(frame, file):
    def rows(batches):
        count_call(file)
        yield from batches

    return frame.coalesce(1).mapInArrow(rows, frame.schema)


def test_the_session_really_refuses(run):
    @run
    def _(spark):
        def task(action):
            return (
                spark.range(1, numPartitions=1).mapInArrow(lambda _: action() or iter(()), "id long").collect
            )

        refused = {
            "NOT_SUPPORTED.* persist": spark.range(1).persist,
            "NOT_SUPPORTED.* barrier": lambda: spark.range(1).mapInArrow(iter, "id long", barrier=True),
            "CONFIG_NOT_AVAILABLE": lambda: spark.conf.get("spark.sql.shuffle.partitions"),
            "PermissionError": task(lambda: socket.socket().bind(("127.0.0.1", 0))),
            "UDF_PYSPARK_ERROR.OOM": task(lambda: swell() and None),
        }
        for message, action in refused.items():
            with pytest.raises(Exception, match=message):
                action()


def test_one_task_fits_with_progress_and_checkpoints_and_the_input_is_read_once(run, tmp_path):
    @run
    def _(spark):
        heard = []
        with logged() as lines, pytest.MonkeyPatch.context() as patch:
            patch.setattr(timed, "SHORTEST_LAUNCH", 0.0)
            with at_each_report(
                lambda progress: heard.append((progress.rounds, len(list(tmp_path.glob("*/*/0*")))))
            ):
                fit = estimator(checkpointDir=tmp_path / "checks", checkpointInterval=2)
                model = fit.fit(counted(frame_of(spark), tmp_path / "reads"))
        assert_calm(model)
        assert heard[:2] == [(1, 0), (2, 1)] and (tmp_path / "reads").stat().st_size == 1
        assert teams_in(lines) == [1] and "tasks may not listen on a port" in lines[0], lines
        for _ in range(2):
            model.write().overwrite().save(str(tmp_path / "model"))
        scored = GBTRegressionModel.load(str(tmp_path / "model")).transform(frame_of(spark, 1))
        np.testing.assert_array_equal(columns_of(scored, "prediction"), model.booster.predict(TABLE))


def test_a_table_that_is_too_large_for_one_task(run, tmp_path):
    @run
    def _(spark):
        with pytest.MonkeyPatch.context() as patch, logged() as lines:
            patch.setattr(team, "MOST_BYTES_IN_ONE_TASK", 50_000)
            model = estimator(maxIter=4).fit(counted(frame_of(spark), tmp_path / "reads"))
            with pytest.raises(EngineError, match="too large for one task"):
                estimator(engine="resident").fit(frame_of(spark))
        assert_calm(model, rounds=4)
        assert model.summary.engine == "dataframe" and "too large for one task" in lines[0]
        assert (tmp_path / "reads").stat().st_size == 1


@pytest.mark.parametrize("engine", ["resident", "dataframe"])
@pytest.mark.parametrize("has_folder", [True, False])
def test_sandboxes_that_keep_no_files(run, scratch, tmp_path, engine, has_folder):
    @run
    def _(spark):
        def wipe(_):
            for folder in list(scratch.glob("**/sparkgb-cache-*")):
                shutil.rmtree(folder)

        with pytest.MonkeyPatch.context() as patch, at_each_report(wipe):
            patch.setattr(timed, "SHORTEST_LAUNCH", 0.0)
            if has_folder:
                patch.setenv("SPARKML_TEMP_DFS_PATH", str(tmp_path / "temp"))
            model = estimator(maxIter=3, engine=engine).fit(counted(frame_of(spark), tmp_path / "reads"))
        assert_calm(model, rounds=3)
        assert ((tmp_path / "reads").stat().st_size == 1) == has_folder
        assert not [file for file in tmp_path.glob("temp/*/part-*") if file.stat().st_size]


@pytest.mark.parametrize("engine", ["resident", "dataframe"])
def test_where_persist_is_eager(run, tmp_path, engine):
    def scenario(spark):
        frames = type(spark.range(1))
        persist = frames.persist
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(frames, "persist", lambda self, level: (persist(self, level).count(), self)[1])
            model = estimator(maxIter=3, engine=engine).fit(counted(frame_of(spark), tmp_path / "reads"))
        assert_calm(model, rounds=3)
        assert (tmp_path / "reads").stat().st_size == 1

    run(scenario, but=["persist"])


def test_times_need_no_setting(run):
    @run
    def _(spark):
        rows = [(datetime(2020, 1, 1) + timedelta(hours=hour), float(hour)) for hour in range(50)]
        frame = spark.createDataFrame(rows, "time timestamp, label double")
        assert GBTRegressor(featuresCols=["time"], maxIter=1).fit(frame).importances() == {"time": 1.0}


def test_a_sandbox_that_is_lost_or_out_of_memory(run, tmp_path):
    @run
    def _(spark):
        def lost(batches):
            if count_call(tmp_path / "lost") <= 4:  # as often as Spark itself tries
                raise RuntimeError("[UDF_ERROR.ENV_LOST] the sandbox is gone")
            yield from batches

        frame = frame_of(spark, 1)
        with logged() as lines:
            once = Faulty(tmp_path / "once", swell, (2,))
            assert_calm(estimator(once, maxIter=3).fit(frame.mapInArrow(lost, frame.schema)), rounds=3)
        assert any("lost a process" in line for line in lines) and (tmp_path / "once").stat().st_size > 2
        with pytest.raises(EngineError, match="out of memory 3 times.*lower maxMemoryInMB"):
            estimator(Faulty(tmp_path / "always", swell, range(99)), engine="dataframe", numWorkers=1).fit(
                frame
            )


@pytest.mark.parametrize("task", TASKS)
def test_ranking_survival_and_quantiles_give_the_usual_model(run, task):
    asked, table = TASKS[task][0].copy().setMaxIter(3), TASKS[task][1]
    expected = without_spark(asked, table)

    @run
    def _(spark):
        frame = to_frame(spark, table).repartition(2)
        model = asked.fit(frame)
        assert model.booster.to_json() == expected.to_json()
        if task == "ranking":
            assert RankingEvaluator(groupCol="group").evaluate(model.transform(frame)) > 0.8
        else:
            assert model.calibrate(frame).booster.to_json() == calibrate(expected, table).to_json()


def test_statistics_class_weights_and_auto_tune_give_the_usual_model(run):
    table = purchases(3000, classes=2)
    tuned = GBTClassifier(
        featuresCols=table.column_names[:3], autoTune=True, maxIter=3, classWeight="balanced"
    )
    expected = train(table, True, **vars(tuned._settings()))
    assert expected.statistics.tables

    @run
    def _(spark):
        model = tuned.fit(to_frame(spark, table))
        assert model.booster.to_json() == expected.to_json()
        found = columns_of(model.transform(to_frame(spark, table)), "probability")
        np.testing.assert_array_equal(found, expected.predict(table))
