from pathlib import Path

import pytest

from sparkgb.core.base.errors import InputError
from sparkgb.engines.spark.files import Location, move_into_place, refuse_overlap


def test_a_failed_move_puts_the_old_contents_back(spark, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "trees").write_text("old")
    folder = Location(spark, str(tmp_path))
    with pytest.raises(Exception, match="absent"):
        move_into_place(folder / "absent", folder / "model")
    assert folder.names() == ["model"]
    assert (tmp_path / "model" / "trees").read_text() == "old"


def test_overlap_is_seen_through_links_but_not_in_a_shared_prefix(spark, tmp_path):
    (tmp_path / "my data").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "my data")
    folder = Location(spark, str(tmp_path))
    refuse_overlap(folder / "my data2", [folder / "my data"])
    for target in ("link", "link/scores", "my data/.."):
        with pytest.raises(InputError, match="overlaps"):
            refuse_overlap(folder / target, [folder / "my data"])


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("failing", [{0}, {1}, {1, 2}], ids=["aside", "into place", "and back"])
def test_a_rename_that_stops_halfway_loses_nothing(spark, tmp_path, monkeypatch, failing):
    old = {"a": "old a", "deep/b": "old b", "deep/c": "old c"}
    for folder, contents in {"scores": old, "new": {"a": "new a", "x": "new x", "y": "new y"}}.items():
        for name, text in contents.items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_text(text)
    rename, calls = Location.move_to, iter(range(100))

    def copy_and_delete(self, target):
        if next(calls) not in failing:
            return rename(self, target)
        source, copy = Path(str(self)), Path(str(target))
        moved, cut, *_ = sorted(files_in(source))
        for name in (moved, cut):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (source / moved).rename(copy / moved)
        (copy / cut).write_text("")
        raise OSError("the store is down")

    monkeypatch.setattr(Location, "move_to", copy_and_delete)
    folder = Location(spark, str(tmp_path))
    with pytest.raises(OSError) as failure:
        move_into_place(folder / "new", folder / "scores")
    if 2 in failing:
        (previous,) = tmp_path.glob("scores.previous-*")
        assert str(previous) in str(failure.value)
        assert files_in(tmp_path / "scores") | files_in(previous) == old
    else:
        assert files_in(tmp_path / "scores") == old and folder.names() == ["new", "scores"]
