"""A real Spark Connect session."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sparkgb import GBTClassificationModel, GBTClassifier, InputError
from sparkgb.core.boost import checkpoint
from sparkgb.engines.checkpoints import Checkpoints
from sparkgb.engines.spark import records
from tests.application import Application
from tests.data import FEATURES, messy, train
from tests.engines.faults import at_each_report, logged
from tests.frames import columns_of, to_frame

pytestmark = pytest.mark.cluster

TABLE = messy(classes=3)
SAVED = Path(__file__).parent.parent / "saved"


@pytest.fixture(scope="module")
def app():
    settings = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.driver.memory": "5g"}
    with Application({"remote": "local[2]", **settings}) as started:
        yield started


def fit(spark, rounds=10, **params):
    model = GBTClassifier(featuresCols=FEATURES, maxIter=rounds, maxDepth=1, **params).fit(
        to_frame(spark, TABLE)
    )
    assert model.booster.to_json() == train(TABLE, True, rounds=rounds, max_depth=1).to_json()
    return model


def test_fit_score_save_and_load(app, tmp_path):
    @app.run
    def _(spark):
        model = fit(
            spark,
            contributionsCol="shap",
            leafCol="leaf",
            checkpointDir=tmp_path / "checks",
            checkpointInterval=4,
        )
        assert model.summary.engine == "resident" and not list((tmp_path / "checks").iterdir())
        for _ in range(2):
            model.write().overwrite().save(str(tmp_path / "model"))
        loaded = GBTClassificationModel.load(str(tmp_path / "model"))
        probability, shap = columns_of(loaded.transform(to_frame(spark, TABLE)), "probability", "shap")
        np.testing.assert_array_equal(probability, model.booster.predict(TABLE))
        np.testing.assert_array_equal(shap, model.booster.contributions(TABLE).reshape(len(TABLE), -1))
        assert len(loaded.evaluateEachIteration(to_frame(spark, TABLE))) == 10


def test_a_pipeline_of_vectors_with_sampling(app, tmp_path):
    @app.run
    def _(spark):
        from pyspark.ml import Pipeline, PipelineModel
        from pyspark.ml.feature import VectorAssembler

        frame = to_frame(spark, TABLE)
        stages = [
            VectorAssembler(inputCols=["b", "count"], outputCol="features"),
            GBTClassifier(maxIter=2, maxDepth=2, subsamplingRate=0.8),
        ]
        model = Pipeline(stages=stages).fit(frame)
        model.write().overwrite().save(str(tmp_path / "model"))
        probability = columns_of(PipelineModel.load(str(tmp_path / "model")).transform(frame), "probability")
        np.testing.assert_array_equal(probability, model.stages[1].booster.predict(TABLE))


def test_everything_works_from_a_plain_thread(app, tmp_path):
    @app.run
    def _(spark):
        def work():
            path = str(tmp_path / "model")
            model = fit(spark, rounds=2, checkpointDir=tmp_path / "checks", checkpointInterval=1)
            model.save(path)
            with pytest.raises(FileExistsError):
                model.save(path)
            model.write().overwrite().save(path)
            model.write().session(spark).overwrite().save(path)
            for reader in (GBTClassificationModel.read(), GBTClassificationModel.read().session(spark)):
                assert reader.load(path).booster.to_json() == model.booster.to_json()

        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            patch.setenv("SPARKML_TEMP_DFS_PATH", str(tmp_path / "temp"))
            pool.submit(work).result()
        assert not [*(tmp_path / "checks").iterdir(), *(tmp_path / "temp").iterdir()]
        assert len(list(tmp_path.rglob("part-*"))) == 2


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("fault", ["refused", "cut short", "lost"])
def test_the_old_model_outlives_a_write_that_fails(app, tmp_path, failing, fault):
    @app.run
    def _(spark):
        path = str(shutil.copytree(SAVED / "stage-1", tmp_path / "model"))
        writer = type(spark.range(1).write)
        write, calls = writer.text, iter(range(100))

        def text(self, folder, **options):
            if next(calls) != failing:
                write(self, folder, **options)
            elif fault == "cut short":
                write(self, folder, **options)
                (part,) = Path(folder).glob("part-*.txt")
                part.write_text(part.read_text()[:30])
            elif fault == "refused":
                raise OSError("the store is down")

        with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError):
            patch.setattr(writer, "text", text)
            GBTClassifier(maxIter=7).write().overwrite().save(path)
        assert GBTClassificationModel.load(path).summary.bestIteration == 4
        GBTClassifier(maxIter=7).write().overwrite().save(path)
        assert GBTClassifier.load(path).getMaxIter() == 7 and len(list(tmp_path.rglob("part-*"))) == 2


def test_a_param_that_is_larger_than_a_message(app, tmp_path):
    @app.run
    def _(spark):
        name = "x" * (130 << 20)
        GBTClassifier(labelCol=name).save(str(tmp_path / "large"))
        is_same = GBTClassifier.load(str(tmp_path / "large")).getLabelCol() == name
        assert is_same and max(file.stat().st_size for file in tmp_path.rglob("part-*")) < 16 << 20
        shutil.rmtree(tmp_path / "large")


def test_a_model_that_is_larger_than_a_message(app, tmp_path):
    @app.run
    def _(spark):
        small = train(TABLE, True, rounds=3, max_depth=4)
        place, tree = next((place, tree) for place, tree in enumerate(small.trees) if tree.categories)
        node, words = next(iter(tree.categories.items()))
        padding = [f"{number}{'x' * 2**20}" for number in range(130)]
        padded = replace(tree, categories=tree.categories | {node: (*words, *padding)})
        large = replace(small, trees=(*small.trees[:place], padded, *small.trees[place + 1 :]))
        frame, expected = to_frame(spark, TABLE), train(TABLE, True, rounds=2, max_depth=1, initial=small)

        def stop(progress):
            raise KeyboardInterrupt

        more = GBTClassifier(featuresCols=FEATURES, maxIter=2, maxDepth=1, initialModel=large)
        more.setParams(checkpointDir=tmp_path / "checks", checkpointInterval=1)
        with at_each_report(stop), pytest.raises(KeyboardInterrupt):
            more.fit(frame)
        with logged() as lines:
            model = more.fit(frame)
        assert "resuming after round 1" in lines[0]
        model.save(str(tmp_path / "large"))
        loaded = GBTClassificationModel.load(str(tmp_path / "large"))
        assert sum(file.stat().st_size for file in tmp_path.rglob("part-*")) > 128 << 20
        np.testing.assert_array_equal(
            columns_of(loaded.transform(frame), "probability"), expected.predict(TABLE)
        )
        shutil.rmtree(tmp_path / "large")

        answers = records.make(
            spark.range(1).coalesce(1), lambda _: [{"bytes": np.ones(130 << 20, np.uint8)}], whole=True
        )
        assert [int(answer["bytes"].sum()) for answer in records.collect(answers)] == [130 << 20]


def test_checkpoints_of_version_1_with_a_part_cut_short(app, tmp_path):
    @app.run
    def _(spark):
        first, second = (SAVED / "checkpoint-1.jsonl").read_text().splitlines()
        ((identity, expected),) = checkpoint.read([first]).items()
        own = tmp_path / f"sparkgb-checkpoint-{identity}"
        (own / "000000").mkdir(parents=True)
        (own / "000000" / "part-00000").write_text(first + "\n")
        spark.createDataFrame([(second,)]).coalesce(1).write.text(str(own / "000003"))
        assert len(Checkpoints(spark, str(tmp_path), 1, identity).load().objective) > len(expected.objective)
        next(own.glob("000003/part-*")).write_text(second[:300])
        assert Checkpoints(spark, str(tmp_path), 1, identity).load().objective == expected.objective


def test_a_checkpoint_folder_that_executors_do_not_share_is_named(app, tmp_path):
    @app.run
    def _(spark):
        writer = type(spark.range(1).write)
        write = writer.text

        def on_an_executors_own_disk(self, _, **options):
            write(self.mode("append"), str(tmp_path / "elsewhere"), **options)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="all nodes must share"):
            patch.setattr(writer, "text", on_an_executors_own_disk)
            fit(spark, rounds=2, checkpointDir=tmp_path / "checks", checkpointInterval=1)
