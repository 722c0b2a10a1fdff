"""How many workers a timed launch gets. Nothing is known of the platform but what earlier launches showed."""

import math
import time
from functools import cached_property

from sparkgb.core.binned.blocks import working_bytes
from sparkgb.engines.options import RESIDENT
from sparkgb.engines.placement import Placement
from sparkgb.engines.resident.boosting import Boosting
from sparkgb.engines.resident.failures import CannotGoOn, TooFew, Unreachable
from sparkgb.engines.resident.messaging import Network
from sparkgb.engines.resident.timed_task import FindAddress, Meeting, Outcome
from sparkgb.engines.spark import records

MOST_BYTES_IN_ONE_TASK = 2 * 2**30

_LEAST_SAVING = 1.5  # seconds, for which it is worth linking workers
_LEAST_PATIENCE, _PATIENCE_IF_ASKED = 1.5, 10.0
_QUICKEST_JOB = 0.07
_FIRST_RECOUNT = 30.0  # seconds after which we look for more workers, and then at doubling times
_NO_LINKS = "tasks cannot reach each other"


class Team:
    def __init__(self, boosting: Boosting, placement: Placement, may_link: bool) -> None:
        self._boosting, self._dataset, self._placement = boosting, boosting.dataset, placement
        self.size = 1
        self.why_alone = None if may_link else _NO_LINKS
        self._free = math.inf  # workers that have come at once
        self._address: str | None = None  # where one of the workers coordinates
        self._misses = 0  # launches in a row that did not find all cached rows
        self._has_linked = False
        self._started, self._recount_after = time.monotonic(), _FIRST_RECOUNT
        placement.forget_cache()

    def form(self) -> None:
        """Set `size` for the next launch, and get the rows ready for it. Raises CannotGoOn."""
        boosting, placement = self._boosting, self._placement
        self._recount_if_due()
        size = 1 if self.why_alone else int(min(boosting.wanted, self._dataset.slots, self._free))
        if not self._pays_to_place(size):
            size = min(size, len(placement.cached) or 1)
        if size > 1 and (len(placement.cached) < size or self._address is None):
            self._arrange(size)
            request = FindAddress(boosting.options.ports)
            answer = placement.answer(request.description, request, boosting.progress.model)
            self._address = request.finish(answer)
            if self._address is None or not placement.cached:
                self.why_alone = (
                    "tasks may not listen on a port" if placement.cached else "tasks share no disk"
                )
        self.size = 1 if self.why_alone else min(size, len(placement.cached) or 1)
        if self.size == 1:
            self._check_one_task()
            if not placement.cached:
                self._arrange(1)

    def meeting(self) -> Meeting:
        options = self._boosting.options
        # The more there is to gain, the longer the workers wait for one more.
        least = _PATIENCE_IF_ASKED if options.workers else _LEAST_PATIENCE
        patience = min(max(self._boosting.seconds_left / 10, least), options.timeout)
        network = Network.new(options.ports, options.timeout)
        return Meeting(network, self._address, list(self._placement.cached), self.size, patience)

    def learn(self, outcome: Outcome) -> None:
        is_miss = isinstance(outcome.failure, TooFew | Unreachable)
        self._misses = self._misses + 1 if is_miss else 0
        if outcome.failure is not None:
            self._address = None
            self._placement.has_missed = True
            self._dataset.count_slots()
        self._has_linked |= outcome.failure is None and outcome.workers > 1
        # Once, a miss may only mean that an executor was lost, with its cache or with the coordinator.
        is_cut_off = isinstance(outcome.failure, Unreachable) or (
            outcome.unreachable and outcome.workers == 1
        )
        if self._misses > 1 or (outcome.failure is None and outcome.workers < self.size):
            self._free = outcome.workers if 0 < outcome.workers < self.size else max(self.size // 2, 1)
        if not self._has_linked and (is_cut_off or (outcome.unreachable and self._misses > 1)):
            self.why_alone = _NO_LINKS

    def _recount_if_due(self) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed > self._recount_after and self.size < self._boosting.wanted:
            self._recount_after, self._free = 2 * elapsed, math.inf
            self.why_alone = None if self.why_alone == _NO_LINKS else self.why_alone
            self._dataset.count_slots()

    def _pays_to_place(self, size: int) -> bool:
        boosting, placed = self._boosting, len(self._placement.cached)
        if not placed:
            return bool(boosting.options.workers) or boosting.saving(1, size) > _LEAST_SAVING
        return boosting.saving(placed, size) > _LEAST_SAVING + boosting.relaunch_seconds(size)

    def _arrange(self, partitions: int) -> None:
        boosting = self._boosting
        self._placement.arrange(partitions, boosting.plan.gradients.row_shape, boosting.progress.model.start)

    def _check_one_task(self) -> None:
        """The `dataframe` engine shares a round's work among all slots, and pays a job for each level."""
        boosting, info = self._boosting, self._boosting.binner.info
        slots = min(self._dataset.slots, boosting.wanted)
        if slots == 1:
            return
        limit, is_first = self.why_alone or "only one task slot is free", not boosting.progress.objective
        size = (
            info.stored_values * (4 if info.has_sparse else 1) + info.fingerprint[0] * boosting.binner.derived
        )
        if size + info.fingerprint[0] * working_bytes(boosting.binner.scores) > MOST_BYTES_IN_ONE_TASK:
            raise CannotGoOn(f"{limit}, and the table is too large for one task", is_refusal=is_first)
        if boosting.options.engine != RESIDENT and self.why_alone:
            saving = boosting.round_seconds * (1 - 1 / slots) / boosting.levels
            if saving > _QUICKEST_JOB and saving > self._job_seconds:
                raise CannotGoOn(f"{limit}, and one task would be slower", is_refusal=True)

    @cached_property
    def _job_seconds(self) -> float:
        frame = records.transform(records.tokens(self._dataset.spark, self._dataset.slots), iter)
        started = time.monotonic()
        self._dataset.jobs.run("timing a job", frame.collect)
        return time.monotonic() - started
