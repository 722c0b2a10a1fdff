"""A fit's checkpoints under `checkpointDir`. They are removed when the fit ends well."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable

from pyspark.sql import SparkSession

from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.base.folders import tidying
from sparkgb.core.boost import checkpoint
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.progress import Progress
from sparkgb.engines.spark import folders

logger = logging.getLogger("sparkgb")

# One program's fits, such as a CrossValidator's, may share a folder. So a checkpoint names the fits that came
# before it, and a rerun of one of those does not take it for a stranger's.
_active: list[str] = []
_started: dict[str, set[str]] = defaultdict(set)  # by folder
_recognised: set[str] = set()


class Checkpoints:
    def __init__(
        self,
        spark: SparkSession,
        folder: str,
        interval: int,
        identity: str,
        former: Callable[[], str] | None = None,
    ) -> None:
        """`former` works out the identity that release 0.1 gave the fit, where that was another."""
        self._former = former
        self._folder, self._files = folder.rstrip("/"), folders.for_checkpoints(spark, folder)
        self._identity, self._interval = identity, interval
        self._saved = 0

    def __enter__(self) -> "Checkpoints":
        _active.append(self._identity)
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        try:
            if failure is None and _active.count(self._identity) == 1:
                with tidying(self._folder):
                    self._files.remove(self._own_folder)
        finally:
            _active.remove(self._identity)

    @property
    def needs_a_slot(self) -> bool:
        return isinstance(self._files, folders.SparkFolder)

    def load(self) -> checkpoint.Resumed | None:
        running = {*_active}
        parts = self._files.read("sparkgb-checkpoint-*/*")
        try:
            found = checkpoint.read(text for text in parts.values() if not _is_cut_short(text))
        except ModelFormatError as error:
            raise ModelFormatError(f"checkpointDir {self._folder}: {error}") from None
        is_any_older = any(
            tree.leaf_weight is None for one in found.values() for tree in one.booster.trees[-1:]
        )
        if self._former and self._identity not in found and is_any_older:
            self._take_former_identity(self._former(), found)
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
        if is_due and not progress.is_done and _active.count(self._identity) == 1:
            companions = sorted(_started[self._folder] - {self._identity})
            text = checkpoint.write(
                self._identity, companions, fit.booster_so_far(progress), fit.chosen, progress, self._saved
            )
            self._write(f"{self._own_folder}/{self._saved:06d}", text)
            self._saved = len(progress.objective)

    def _take_former_identity(self, former: str, found: dict[str, checkpoint.Resumed]) -> None:
        if former in found or any(former in other.companions for other in found.values()):
            _active.append(former)
            _active.remove(self._identity)
            self._identity = former

    def _write(self, subfolder: str, text: str) -> None:
        self._files.remove(subfolder)  # whatever an earlier run left there, the fit could not resume from it
        self._files.add(subfolder, text)
        if not self._saved and not self._files.names(subfolder):
            raise InputError(f"checkpointDir {self._folder} lost what was written; all nodes must share it")

    @property
    def _own_folder(self) -> str:
        return f"sparkgb-checkpoint-{self._identity}"


def _is_cut_short(text: str) -> bool:
    """As a write that failed halfway leaves a part. The fit does those rounds again."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return True
    return False
