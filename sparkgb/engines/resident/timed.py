"""Launches that the driver cannot hear, as over Spark Connect. Each boosts for a while and returns its trees.

That gives progress, checkpoints and recovery. The rows stay in the executors' disk cache in between, so the
next launch costs little more than an empty job.
"""

import math
import time
from dataclasses import replace
from functools import partial

from sparkgb.core.base.errors import SparkGBError
from sparkgb.engines.placement import Placement
from sparkgb.engines.resident.boosting import Boosting
from sparkgb.engines.resident.failures import LinkLost, OtherRows, TooFew, Unreachable
from sparkgb.engines.resident.team import Team
from sparkgb.engines.resident.timed_task import Outcome, boost_cached, boost_carried
from sparkgb.engines.resident.worker import Assignment
from sparkgb.engines.spark import records
from sparkgb.engines.spark.jobs import JobLost

SHORTEST_LAUNCH = 5.0  # seconds

_LONGEST_LAUNCH = 1800.0  # serverless platforms end a long query
_WORK_TO_OVERHEAD = 20


class TimedLaunches:
    def __init__(self, boosting: Boosting, placement: Placement, reason: str, may_link: bool) -> None:
        """`reason` says why the driver cannot hear the workers."""
        self._boosting, self._dataset, self._placement = boosting, boosting.dataset, placement
        self._reason, self._team = reason, Team(boosting, placement, may_link)
        self._overheads: list[float] = []  # in seconds, of the launches that ended well
        self.unreported_seconds = 0.0
        # It comes on time, which also shows early whether it can be written.
        interval = boosting.options.checkpoint_interval if boosting.options.checkpoint_dir else 0
        self._first_checkpoint = boosting.progress.rounds + interval

    def run(self) -> None:
        """Carry the fit on to its end, or raise CannotGoOn."""
        boosting = self._boosting
        while not boosting.progress.is_done:
            self._team.form()
            rounds, began = boosting.progress.rounds, time.monotonic()
            outcome = self._launch()
            self._record(outcome)
            if isinstance(failure := outcome.failure, SparkGBError):
                raise failure
            self._team.learn(outcome)
            if failure is None:
                boosting.note_success()
                self._overheads.append(time.monotonic() - began - outcome.seconds)
            elif not isinstance(failure, TooFew | Unreachable):  # the team shrinks until those stop
                if isinstance(failure, OtherRows):
                    self._placement.check_rows()
                boosting.note_failure(failure, rounds)

    def _launch(self) -> Outcome:
        boosting, placement, team, jobs = self._boosting, self._placement, self._team, self._dataset.jobs
        alone = f" and {team.why_alone}" if team.why_alone else ""
        boosting.announce(team.size, f"in timed launches, because {self._reason}{alone}")
        assignment, placed = self._assignment(), placement.placed()
        expected = assignment.seconds + 3 * boosting.round_seconds / team.size
        if_none: LinkLost
        if placement.cached:
            task = partial(boost_cached, assignment, placed, team.meeting(), expected + jobs.slack)
            frame, if_none = placement.tokens()[0], TooFew("no task found the cached rows")
        else:
            task = partial(boost_carried, assignment, placed)
            # Spark may read blocks that were written to files in several partitions.
            frame, if_none = placement.blocks().coalesce(1), OtherRows("no rows arrived")
        job = partial(records.collect, records.transform(frame, task, whole=True))
        description = f"boosting on {team.size} resident workers"
        try:
            return Outcome.of(jobs.attempt(description, job, expected + jobs.allowance), if_none)
        except JobLost as lost:
            jobs.allowance *= 10 if lost.was_stuck else 1  # it may only have been slow
            return Outcome(failure=LinkLost(f"the job {lost}"))
        except BaseException:
            placement.forget_cache(may_have_files=True)
            raise

    def _assignment(self) -> Assignment:
        boosting, progress = self._boosting, self._boosting.progress
        last_round = self._first_checkpoint if progress.rounds < self._first_checkpoint else math.inf
        # The lesser of two, since a launch may have queued, placed the rows or compiled.
        overhead = min(self._overheads[-2:]) if len(self._overheads) > 1 else 0.0
        seconds = min(max(_WORK_TO_OVERHEAD * overhead, SHORTEST_LAUNCH), _LONGEST_LAUNCH)
        seconds = min(seconds, progress.deadline - time.monotonic())
        news = replace(progress, model=progress.model.since(self._placement.cached_rounds))
        return Assignment(boosting.plan, news, boosting.binner.info.fingerprint, seconds, last_round)

    def _record(self, outcome: Outcome) -> None:
        boosting, placement, progress = self._boosting, self._placement, self._boosting.progress
        was_heard, rounds = bool(progress.objective), progress.rounds
        for report in outcome.reports:
            progress.record(report)
        if outcome.failure is not None:
            placement.forget_cache(may_have_files=True)
        elif placement.cached or not progress.is_done:  # one task that did the whole fit has left no file
            rows = placement.cached or {0: self._boosting.binner.info.fingerprint[0]}
            placement.note_cached(rows, len(progress.model))
        if outcome.reports:
            self.unreported_seconds += 0.0 if was_heard else outcome.seconds
            boosting.note_pace(progress.rounds - rounds, outcome.seconds, outcome.workers)
            boosting.on_report(outcome.reports[-1])
