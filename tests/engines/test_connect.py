"""Linked workers over Spark Connect, on two executors."""

from itertools import count

import pytest

from sparkgb import LossError
from sparkgb.engines.resident import timed
from sparkgb.engines.resident.team import Team
from sparkgb.engines.spark import cluster
from tests.application import Application
from tests.data import LogCosh, messy, train
from tests.engines.faults import (
    Faulty,
    assert_calm,
    at_each_report,
    ctrl_c,
    estimator,
    frame_of,
    freeze_worker,
    kill_executor,
    kill_worker,
    logged,
    refusing_address,
    stalling_loss,
    teams_in,
)
from tests.frames import to_frame
from tests.ml.estimators.test_tasks import TASKS, without_spark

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


def test_callbacks_run_late_but_in_order_and_cut_the_model_back(app):
    @app.run
    def _(spark):
        heard = []
        stopped = estimator(callbacks=[lambda rounds, _: heard.append(rounds) or rounds == 5]).fit(
            frame_of(spark)
        )
        assert heard == [1, 2, 3, 4, 5] and stopped.summary.totalIterations == 5
        assert stopped.booster.to_json() == estimator().fit(frame_of(spark)).booster.first(5).to_json()
        hurried = estimator(maxIter=10**6, maxTimeInSeconds=1e-6).fit(frame_of(spark))
        assert hurried.getNumTrees == 1


def test_linked_workers_rank_as_one_process_does(app):
    ranker, table = TASKS["ranking"][0].copy().setParams(maxIter=3, numWorkers=2), TASKS["ranking"][1]
    expected = without_spark(ranker, table).to_json()

    @app.run
    def _(spark):
        with logged() as lines:
            assert ranker.fit(to_frame(spark, table).repartition(3)).booster.to_json() == expected
        assert teams_in(lines) == [2]


def test_ctrl_c_stops_the_workers_and_the_session_goes_on(app, scratch, tmp_path):
    @app.run
    def _(spark):
        loss = stalling_loss(tmp_path, ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            estimator(loss).fit(frame_of(spark))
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


def test_the_input_is_read_in_as_many_tasks_as_its_tables_need(app):
    @app.run
    def _(spark):
        def tasks(rows):
            joined = spark.range(rows).join(spark.range(rows), "id").groupBy("id").count()
            return cluster.reading_tasks(joined.repartition(1000), 2)

        assert tasks(20_000) == 8 and 500 < tasks(2**29) < 1000
        fit = estimator(maxIter=1, maxMemoryInMB=1)  # too little for every task's answer to go to the driver
        assert_calm(fit.fit(frame_of(spark, 1000).join(spark.range(1))), rounds=1)


def test_one_task_gets_all_rows_from_a_temporary_folder(app, tmp_path):
    @app.run
    def _(spark):
        table = messy(20_000)  # enough for several files
        with pytest.MonkeyPatch.context() as patch, logged() as lines:
            patch.setenv("SPARKML_TEMP_DFS_PATH", str(tmp_path))
            model = estimator(maxIter=2, numWorkers=1).fit(to_frame(spark, table))
        assert model.booster.to_json() == train(table, loss=Faulty(), rounds=2, max_depth=1).to_json()
        assert model.summary.engine == "resident" and not any("again" in line for line in lines), lines


def test_a_coordinator_that_fails_to_appear_once_does_not_end_the_links(app):
    @app.run
    def _(spark):
        meeting, calls = Team.meeting, count()

        def nobody_there(team):
            usual = meeting(team)
            return usual._replace(address=nowhere, patience=0.5) if next(calls) == 1 else usual

        with pytest.MonkeyPatch.context() as patch, logged() as lines, refusing_address() as nowhere:
            patch.setattr(timed, "SHORTEST_LAUNCH", 0.0)
            patch.setattr(Team, "meeting", nobody_there)
            assert_calm(estimator().fit(frame_of(spark)))
        assert teams_in(lines) == [2] and next(calls) > 2, lines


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
