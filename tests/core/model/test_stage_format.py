"""The layout of a save, with no JVM."""

import itertools
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sparkgb import ModelFormatError
from sparkgb.core.base.folders import LocalFolder
from sparkgb.core.model import stage_format
from tests.stores import Faults, Outage

VERSION_1 = Path(__file__).parents[2] / "saved" / "stage-1"


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(stage_format, "PART_SIZE", 100)
    monkeypatch.setattr(stage_format, "LONGEST_PARAM", 50)


def stage(uid):
    params = {"maxIter": 3, "initialModel": f"{uid} é\n" * 9}
    return stage_format.Stage({"uid": uid, "paramMap": params, "defaultParamMap": {}}, {"of": uid}, uid * 30)


def save(path, uid, overwrite=True):
    stage_format.write(LocalFolder(path), stage(uid), overwrite)


def opened(path):
    metadata, state, booster = stage_format.read(LocalFolder(path))
    keys = ("uid", "paramMap", "defaultParamMap")
    return stage_format.Stage({key: metadata[key] for key in keys}, state, booster)


def is_one_save(path):
    (file,) = (path / "metadata").iterdir()
    return {entry.name for entry in path.iterdir()} == {"metadata", json.loads(file.read_text())["folder"]}


def test_a_large_param_goes_into_the_parts(tmp_path):
    save(tmp_path, "one")
    (file,) = (tmp_path / "metadata").iterdir()
    assert json.loads(file.read_text())["paramMap"] == {"maxIter": 3}
    assert max(part.stat().st_size for part in tmp_path.glob("parts-*/*")) == 101
    assert opened(tmp_path) == stage("one")


def test_a_save_opens_where_pyspark_cannot_be_imported(tmp_path):
    save(tmp_path, "one")
    program = (
        "import sys; sys.modules['pyspark'] = None\n"
        "from sparkgb.core.base import folders; from sparkgb.core.model import stage_format\n"
        "print(stage_format.read(folders.LocalFolder(sys.argv[1])).booster)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed.strip() == stage("one").booster


@pytest.mark.parametrize("lasts", [False, True], ids=["error", "killed"])
@pytest.mark.parametrize("when", ["before", "halfway", "after"])
@pytest.mark.parametrize("version", [1, 2])
def test_an_overwrite_that_fails_at_any_step_leaves_one_whole_model(tmp_path, version, when, lasts):
    outcomes = []
    for step in itertools.count():
        path = tmp_path / str(step)
        shutil.copytree(VERSION_1, path) if version == 1 else save(path, "old")
        old, has_saved = opened(path), False
        with pytest.MonkeyPatch.context() as patch, suppress(Outage):
            faults = Faults(patch, step, when, lasts)
            save(path, "new")
            has_saved = True
        if not faults.has_struck:
            break
        outcomes.append(has_saved)
        assert opened(path) in ([stage("new")] if has_saved else [old, stage("new")] if lasts else [old])
        save(path, "next")
        assert opened(path) == stage("next") and is_one_save(path)
    assert outcomes.count(False) > 3 and outcomes.count(True) == 2


@pytest.mark.parametrize(("when", "lasts"), [("halfway", False), ("after", False), ("before", True)])
def test_a_first_save_that_failed_is_no_model_and_can_be_tried_again(tmp_path, when, lasts):
    for step in range(4):  # three parts, and the metadata
        path = tmp_path / str(step)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Outage):
            Faults(patch, step, when, lasts)
            save(path, "new")
        with pytest.raises(ModelFormatError):
            opened(path)
        save(path, "next", overwrite=False)
        assert opened(path) == stage("next") and is_one_save(path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text(file.read_text()[:-2])])
def test_every_file_is_needed_whole(tmp_path, damage):
    save(tmp_path / "whole", "one")
    files = [file.relative_to(tmp_path / "whole") for file in tmp_path.rglob("part-*")]
    assert len(files) == 4
    for place, file in enumerate(files):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(place))
        damage(copy / file)
        with pytest.raises(ModelFormatError, match="cut short|no metadata"):
            opened(copy)


def test_the_old_save_stays_if_the_new_one_cannot_be_read_back(tmp_path, monkeypatch):
    save(tmp_path, "old")
    monkeypatch.setattr(LocalFolder, "add", lambda *_: None)  # as when executors write to their own disks
    with pytest.raises(OSError, match="cannot be read back"):
        save(tmp_path, "new")
    assert opened(tmp_path) == stage("old")


def test_an_older_save_is_not_taken_in_place_of_a_later_releases(tmp_path):
    save(tmp_path, "old")
    LocalFolder(tmp_path).add("metadata", json.dumps({"format": "sparkgb-stage", "version": 3}))
    with pytest.raises(ModelFormatError, match="upgrade"):
        opened(tmp_path)


def test_nothing_outside_the_folder_is_read_or_removed(tmp_path):
    save(tmp_path / "model", "one")
    (parts,) = tmp_path.glob("model/parts-*")
    parts.rename(tmp_path / parts.name)
    (file,) = tmp_path.glob("model/metadata/*")
    file.write_text(file.read_text().replace(parts.name, f"../{parts.name}"))
    with pytest.raises(ModelFormatError, match="missing"):
        opened(tmp_path / "model")
    (tmp_path / "model" / "link").symlink_to(tmp_path / parts.name)
    save(tmp_path / "model", "two")
    assert is_one_save(tmp_path / "model") and len(list((tmp_path / parts.name).iterdir())) == 3
