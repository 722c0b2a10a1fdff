import os
import time

import pytest

from sparkgb.engines.spark.disk_cache import DiskCache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """As the job after the one that wrote partitions 0 and 3 sees it."""
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    first = DiskCache()
    for partition in (0, 3):
        with first.created(partition) as file:
            file.write(b"rows")
    assert first.partitions() == []
    return first.after_a_job()


def test_a_job_takes_each_file_once(cache):
    with cache.taken(3) as first, cache.taken(3) as second:
        assert first.read() == b"rows" and second is None
    with cache.taken(3) as late:
        assert late is None and cache.partitions() == [0]


def test_a_file_that_missed_a_job_or_whose_task_failed_is_dropped(cache, tmp_path):
    with pytest.raises(KeyError), cache.taken(3):
        raise KeyError
    assert cache.after_a_job().partitions() == [] == list(tmp_path.glob("*/*"))


def test_a_task_of_a_job_that_was_given_up_harms_no_later_one(cache):
    with cache.taken(0) as stale:
        fresh = cache.emptied()
        with fresh.created(0) as file:
            file.write(b"new")
        stale.write(b"junk")
    assert cache.partitions() == []
    with fresh.after_a_job().taken(0) as file:
        assert file.read() == b"new"


def test_only_the_owner_may_read_it_and_abandoned_ones_are_removed(cache, tmp_path):
    (folder,) = tmp_path.iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    with DiskCache().created(0):
        assert folder.exists()
    os.utime(folder, (0, time.time() - 25 * 3600))
    with DiskCache().created(0):
        assert not folder.exists()
