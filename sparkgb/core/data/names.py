"""Finds a column by name as Spark does, in any kind of table."""

import re
from collections import defaultdict
from collections.abc import Iterable

from sparkgb.core.base.errors import InputError


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self._by_lower_case: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(self._names):
            self._by_lower_case[name.lower()].append(place)

    def find(self, name: str, role: str = "feature") -> int | None:
        """The place of this exact name, or else of one that differs only in case."""
        similar = self._by_lower_case.get(name.lower(), [])
        found = [place for place in similar if self._names[place] == name] or similar
        if len(found) > 1:
            raise InputError(f"{role} column {name!r} occurs more than once")
        return found[0] if found else None


def paths(name: str) -> list[list[str]]:
    """The ways to read a name: as one column's, or else with dots that lead into structs."""
    parts = re.findall(r"`((?:[^`]|``)*)`|([^.]+)", name)
    nested = [plain or quoted.replace("``", "`") for quoted, plain in parts]
    return [[name]] if nested in ([], [name]) else [[name], nested]
