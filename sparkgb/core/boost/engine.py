"""What a fit needs of the place where its rows are."""

from collections.abc import Callable, Sequence
from typing import Protocol

from sparkgb.core.binned.requests import Reducer, Result
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.prepare.binner import Binner
from sparkgb.core.prepare.preparation import Prepared


class Engine(Protocol):
    """Holds the rows of one fit."""

    def prepared(self, max_bins: int) -> Prepared: ...

    def rows_at(self, binner: Binner, score: float) -> Reducer:
        """The binned rows, with this constant added to the scores that they come with."""

    def boost(
        self, binner: Binner, plan: Plan, progress: Progress, on_report: Callable[[Report], None]
    ) -> None:
        """Run the boosting loop until `progress` is done."""

    def side_by_side(self, fits: Sequence[Callable[["Engine"], Result]], binner: Binner) -> list[Result]:
        """Run each with an engine of its own, and at the same time if fits of this size leave room."""
