import shutil
from pathlib import Path

import pytest

from sparkgb import GBTRegressor, InputError, ModelFormatError
from sparkgb.core.boost import checkpoint
from sparkgb.engines.checkpoints import Checkpoints
from sparkgb.engines.spark import files
from sparkgb.ml.reporting import ProgressDisplay
from tests.data import FEATURES, messy
from tests.frames import jobs_of, to_frame
from tests.stores import Faults, mounted

SAVED = Path(__file__).parent.parent / "saved"
PARTS = (SAVED / "checkpoint-1.jsonl").read_text().splitlines()
(FIT,) = checkpoint.read(PARTS)


class Stop(Exception):
    pass


def test_a_fit_resumes_only_from_its_own_whole_checkpoint(spark, tmp_path, monkeypatch, caplog):
    folder = tmp_path / "check [points]"
    frame = to_frame(spark, messy().append_column("held", [[row % 4 == 0 for row in range(600)]]))
    estimator = GBTRegressor(
        featuresCols=FEATURES,
        maxIter=40,
        stepSize=0.7,
        subsamplingRate=0.8,
        validationIndicatorCol="held",
        earlyStoppingRounds=12,
    )
    calm = estimator.fit(frame)
    estimator.setParams(checkpointDir=folder, checkpointInterval=3)

    earlier = estimator.copy().setMaxIter(1)
    earlier.fit(frame)

    def stop(self, progress):
        if progress.rounds == 10:
            raise Stop

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(ProgressDisplay, "__call__", stop)
        estimator.fit(frame)
    with pytest.raises(InputError, match="data or Params differ"):
        estimator.copy().setSeed(1).fit(frame)
    with pytest.raises(InputError, match="data or Params differ"):
        estimator.fit(frame.where("b > -1.9"))

    assert earlier.fit(frame).getNumTrees == 1  # as when a program of two fits is run again

    last = sorted(folder.glob("*/*/part-*"))[-1]
    whole = last.read_text()
    last.write_text(whole.replace('"objective":[0', '"objective":[1'))
    with pytest.raises(ModelFormatError, match="damaged"):
        estimator.fit(frame)
    last.rename(last.with_name("_incomplete"))  # as a driver that died while writing leaves it

    resumed = estimator.setNumWorkers(2).fit(frame.repartition(3))
    assert "resuming after round 6" in caplog.text
    assert resumed.booster.to_json() == calm.booster.to_json()
    assert resumed.summary.validationHistory == calm.summary.validationHistory
    assert not list(folder.iterdir())


def lay_out(folder, texts, name="part-00000"):
    for place, text in enumerate(texts):
        part = folder / f"sparkgb-checkpoint-{FIT}" / f"{place:06d}" / name
        part.parent.mkdir(parents=True)
        part.write_text(text + "\n")


@pytest.mark.parametrize("name", ["part-00000", "part-00000-5e1f-c000.txt"], ids=["classic", "connect"])
@pytest.mark.parametrize("is_local", [True, False])
def test_the_driver_reads_checkpoints_of_version_1_itself(spark, tmp_path, name, is_local):
    lay_out(tmp_path / "check [points]", PARTS, name)
    with mounted(spark, tmp_path) as store:
        checkpoints = Checkpoints(spark, f"{tmp_path if is_local else store}/check [points]", 1, FIT)
        resumed, jobs = jobs_of(spark, checkpoints.load)
    assert jobs == [] and resumed.objective == checkpoint.read(PARTS)[FIT].objective


@pytest.mark.parametrize("length", [0, 1, 300, -1])
def test_a_part_that_was_cut_short_costs_only_its_rounds(spark, tmp_path, length):
    first, second = PARTS
    lay_out(tmp_path / "late", [first, second[:length]])
    resumed = Checkpoints(spark, str(tmp_path / "late"), 1, FIT).load()
    assert resumed.objective == checkpoint.read([first])[FIT].objective
    lay_out(tmp_path / "early", [first[:length], second])
    assert Checkpoints(spark, str(tmp_path / "early"), 1, FIT).load() is None


def test_a_fit_on_a_remote_store_goes_on_after_a_write_was_cut_off(spark, tmp_path, monkeypatch, caplog):
    frame = to_frame(spark, messy())
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=12, maxDepth=2, checkpointInterval=2)
    calm = estimator.fit(frame)

    def stop(self, progress):
        if progress.rounds >= 8:
            raise Stop

    with mounted(spark, tmp_path) as store:
        estimator.setParams(checkpointDir=f"{store}/checks")
        with monkeypatch.context() as patch, pytest.raises(Stop):
            patch.setattr(ProgressDisplay, "__call__", stop)
            estimator.fit(frame)
        second = sorted(tmp_path.glob("checks/*/*/part-*"))[1]
        second.write_text(second.read_text()[:300])
        resumed = estimator.fit(frame)
    assert "resuming after round 2" in caplog.text
    assert resumed.booster.to_json() == calm.booster.to_json()
    assert not list((tmp_path / "checks").iterdir())


@pytest.mark.floor
def test_a_store_for_which_only_sparks_own_jobs_have_credentials(spark, tmp_path, monkeypatch, caplog):
    """Open-source Spark gives both the same, so the direct calls are made to fail."""

    def deny(*_):
        raise OSError("AccessDeniedException: no credentials")

    def stop(self, progress):
        raise Stop

    frame = to_frame(spark, messy())
    estimator = GBTRegressor(featuresCols=FEATURES, maxIter=6, maxDepth=2, checkpointInterval=2, numWorkers=5)
    calm = estimator.fit(frame)
    monkeypatch.setattr(files.Location, "__init__", deny)
    monkeypatch.setattr(files, "remove", deny)
    with mounted(spark, tmp_path) as store:
        estimator.setParams(checkpointDir=f"{store}/checks")
        with monkeypatch.context() as patch, pytest.raises(Stop):
            patch.setattr(ProgressDisplay, "__call__", stop)
            estimator.fit(frame)
        resumed = estimator.fit(frame)
        assert "resuming after round 2" in caplog.text and "only a Spark job can write" in caplog.text
        assert resumed.booster.to_json() == calm.booster.to_json() and resumed.summary.engine == "resident"
        estimator.setSeed(1).setNumWorkers(1).fit(frame)  # nothing is left that looks like an unfinished fit
        for _ in range(2):
            resumed.write().overwrite().save(f"{store}/model")
        assert type(resumed).load(f"{store}/model").booster.to_json() == calm.booster.to_json()


def test_a_checkpoint_that_cannot_be_removed_does_not_fail_a_finished_fit(
    spark, tmp_path, monkeypatch, caplog
):
    lay_out(tmp_path, PARTS)
    with Checkpoints(spark, str(tmp_path), 1, FIT):
        Faults(monkeypatch, 0, "before", lasts=True)
    assert f"stay in {tmp_path}: the store is down" in caplog.text


@pytest.mark.floor
def test_a_subsampling_fit_goes_on_from_its_checkpoint_of_format_1(spark, tmp_path, caplog):
    shutil.copytree(SAVED / "checkpoint-1-subsampled", tmp_path / "checkpoints")
    (saved,) = checkpoint.read(part.read_text() for part in tmp_path.glob("*/*/*/part-*")).values()
    frame = spark.range(300).selectExpr(
        "id % 7 AS x", "concat('town ', id % 3) AS town", "id % 2 + 1 AS weight", "id % 7 * 2D AS label"
    )
    estimator = GBTRegressor(
        featuresCols=["x", "town"], weightCol="weight", subsamplingRate=0.5, maxIter=4, maxDepth=2
    ).setCheckpointDir(tmp_path / "checkpoints")
    with pytest.raises(InputError, match="data or Params differ"):
        estimator.fit(frame.limit(299))
    history = estimator.fit(frame).summary.objectiveHistory
    assert "resuming after round 2" in caplog.text and history[:3] == saved.objective and len(history) == 5
    assert not list((tmp_path / "checkpoints").iterdir())
