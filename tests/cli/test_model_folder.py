import itertools
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.feature import Binarizer

from sparkgb import GBTClassificationModel, GBTRegressionModel, InputError, ModelFormatError
from sparkgb.cli.model_folder import check_target, check_writable, save_model
from sparkgb.cli.reading.saves import load_model
from sparkgb.engines.spark.files import Location
from tests.data import messy, train
from tests.frames import jobs_of
from tests.stores import Faults, Outage, mounted

VERSION_1 = Path(__file__).parent.parent / "saved" / "stage-1"


@pytest.fixture(scope="module")
def old(spark):
    return GBTClassificationModel.load(str(VERSION_1))


@pytest.fixture(scope="module")
def new():
    return GBTRegressionModel(train(messy(), rounds=2, max_depth=1))


def contents(path):
    return sorted(str(entry.relative_to(path)) for entry in path.rglob("*"))


def is_tidy(path):
    names = sorted(entry.name for entry in path.glob("[!.]*"))
    return names == ["metadata", "metrics.json", "stages"] and len(list(path.rglob("part-*"))) == 3


def failing(patch, step, when, lasts):
    faults = Faults(patch, step, when, lasts)
    for name in ("write_text", "move_to"):
        patch.setattr(Location, name, faults.breaking(getattr(Location, name)))
    return faults


@pytest.mark.floor
@pytest.mark.parametrize("is_local", [True, False])
def test_a_folder_of_the_last_release_is_opened_and_replaced(spark, old, new, tmp_path, is_local):
    PipelineModel([old]).save(str(tmp_path / "model"))
    (stage,) = (tmp_path / "model" / "stages").iterdir()
    shutil.rmtree(stage)
    shutil.copytree(VERSION_1, stage)
    (tmp_path / "model" / "metrics.json").write_text("old")
    with mounted(spark, tmp_path) as store:
        path = f"{tmp_path if is_local else store}/model"
        assert load_model(spark, path).summary == old.summary
        with pytest.raises(InputError, match="--overwrite"):
            save_model(spark, new, path, "new", overwrite=False)
        check_writable(spark, path)
        _, jobs = jobs_of(spark, lambda: save_model(spark, new, path, "new", overwrite=True))
        for model in (load_model(spark, path), *PipelineModel.load(path).stages):
            assert model.booster.to_json() == new.booster.to_json()
    assert bool(jobs) != is_local
    assert (tmp_path / "model" / "metrics.json").read_text() == "new" and is_tidy(tmp_path / "model")


@pytest.mark.parametrize(("when", "lasts"), [("halfway", False), ("halfway", True), ("after", False)])
@pytest.mark.parametrize("has_same_uid", [False, True])
def test_a_failure_at_any_step_leaves_a_whole_model_and_no_others_metrics(
    spark, old, new, tmp_path, when, lasts, has_same_uid
):
    new = GBTRegressionModel(new.booster)._resetUid(old.uid) if has_same_uid else new
    save_model(spark, old, str(tmp_path / "old"), "old", overwrite=False)
    outcomes = set()
    for step in itertools.count():
        path = shutil.copytree(tmp_path / "old", tmp_path / str(step))
        with pytest.MonkeyPatch.context() as patch, suppress(Outage):
            faults = failing(patch, step, when, lasts)
            save_model(spark, new, str(path), "new", overwrite=True)
        if not faults.has_struck:
            break
        survivor = "old" if isinstance(load_model(spark, str(path)), GBTClassificationModel) else "new"
        outcomes.add(survivor)
        if (path / "metrics.json").exists() or (survivor == "old" and not lasts):
            assert (path / "metrics.json").read_text() == survivor
        elif survivor == "old":
            assert (path / "metrics.previous.json").read_text() == "old"
        save_model(spark, new, str(path), "next", overwrite=True)
        assert is_tidy(path)
    assert outcomes == {"old", "new"}


def test_a_first_save_that_was_killed_is_no_model_and_can_be_run_again(spark, new, tmp_path):
    for step in range(1, 4):
        path = tmp_path / str(step)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Outage):
            failing(patch, step, "before", lasts=True)
            save_model(spark, new, str(path), "new", overwrite=False)
        with pytest.raises(InputError, match="not a model"):
            load_model(spark, str(path))
        save_model(spark, new, str(path), "new", overwrite=False)
        assert is_tidy(path)


@pytest.mark.parametrize("name", ["", "notes.txt", "metrics.json", "stages/plan.txt", "metadata/about.txt"])
def test_other_things_are_never_replaced(spark, tmp_path, name):
    file = tmp_path / "target" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="never replaced"):
        check_target(spark, str(tmp_path / "target"), overwrite=True)


def test_a_target_is_tried_before_the_fit_and_left_as_it_was(spark, new, tmp_path):
    save_model(spark, new, str(tmp_path / "model"), "new", overwrite=False)
    (tmp_path / "file").write_text("mine")
    before = contents(tmp_path)
    check_writable(spark, str(tmp_path / "model"))
    check_writable(spark, str(tmp_path / "absent"))
    with pytest.raises(InputError, match="cannot write to"):
        check_writable(spark, str(tmp_path / "file" / "model"))
    assert contents(tmp_path) == before


def test_other_pipelines_are_refused(spark, new, tmp_path):
    PipelineModel([Binarizer()]).save(str(tmp_path / "other"))
    with pytest.raises(InputError, match="does not end in a sparkgb model"):
        load_model(spark, str(tmp_path / "other"))

    save_model(spark, new, str(tmp_path / "model"), "new", overwrite=False)
    shutil.copytree(VERSION_1, tmp_path / "outside")
    (file,) = tmp_path.glob("model/metadata/part-*")
    leading_out = {"stageUids": [f"{new.uid}/../../../outside"]}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"paramMap": leading_out}))
    with pytest.raises(ModelFormatError, match="stage is missing"):
        load_model(spark, str(tmp_path / "model"))
