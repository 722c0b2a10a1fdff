"""What a partition does with its stored blocks before they are trained on."""

from collections.abc import Iterable, Iterator

from sparkgb.core.base.packing import Arrays
from sparkgb.core.binned.copies import numbered
from sparkgb.core.binned.queries import gathered


def arrived(stored: Iterable[Arrays], folder: str | None = None) -> Iterator[Arrays]:
    """Only rows that were dealt out by key change here. They wait in `folder` until all have come."""
    return gathered(numbered(stored, folder), folder)
