"""A fit's checkpoints under `checkpointDir`. They are removed when the fit ends well."""

import logging
from collections import defaultdict

from pyspark.sql import SparkSession

from sparkgb.core import checkpoint
from sparkgb.core.errors import InputError, ModelFormatError
from sparkgb.core.fit import Fit
from sparkgb.core.progress import Progress
from sparkgb.engines import files

logger = logging.getLogger("sparkgb")

# One program's fits, such as a CrossValidator's, may share a folder. So a checkpoint names the fits that came
# before it, and a rerun of one of those does not take it for a stranger's.
_active: list[str] = []
_started: dict[str, set[str]] = defaultdict(set)  # by folder
_recognised: set[str] = set()


class Checkpoints:
    def __init__(self, spark: SparkSession, folder: str, identity: str, interval: int) -> None:
        self._spark, self._folder = spark, folder.rstrip("/")
        self._identity, self._interval = identity, interval
        self._saved = 0

    def __enter__(self) -> "Checkpoints":
        _active.append(self._identity)
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        try:
            if failure is None and _active.count(self._identity) == 1:
                files.remove(self._spark, self._own_folder)
        finally:
            _active.remove(self._identity)

    def load(self) -> checkpoint.Resumed | None:
        running = {*_active}
        try:
            found = checkpoint.read(files.read_lines(self._spark, self._folder, "sparkgb-checkpoint-*/*"))
        except FileNotFoundError:
            found = {}
        except ModelFormatError as error:
            raise ModelFormatError(f"checkpointDir {self._folder}: {error}") from None
        resumed = found.get(self._identity)
        if resumed or any(self._identity in other.companions for other in found.values()):
            _recognised.update(found.keys() - {self._identity})
        if resumed is None and found.keys() - running - {*_active} - _recognised:
            raise InputError(
                f"checkpointDir {self._folder} holds an unfinished fit whose data or Params differ; "
                "run that fit again, delete its checkpoint, or use another folder"
            )
        _started[self._folder].add(self._identity)
        if resumed:
            self._saved = len(resumed.objective)
            logger.info("resuming after round %d from %s", self._saved - 1, self._folder)
        return resumed

    def save_if_due(self, fit: Fit, progress: Progress) -> None:
        is_due = self._interval > 0 and progress.rounds - max(self._saved - 1, 0) >= self._interval
        if is_due and _active.count(self._identity) == 1:
            companions = sorted(_started[self._folder] - {self._identity})
            text = checkpoint.write(
                self._identity, companions, fit.booster_so_far(progress), fit.chosen, progress, self._saved
            )
            files.write_folder(self._spark, f"{self._own_folder}/{self._saved:06d}", text, overwrite=True)
            self._saved = len(progress.objective)

    @property
    def _own_folder(self) -> str:
        return f"{self._folder}/sparkgb-checkpoint-{self._identity}"
