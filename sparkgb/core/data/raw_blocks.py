"""Checked raw rows, a few megabytes at a time: what the prepare phase reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays, by_prefix, from_words, to_words, with_prefix
from sparkgb.core.data.features import Features, Sparse, Text, as_numbers, as_text, from_columns, from_vectors
from sparkgb.core.data.matching import Match
from sparkgb.core.data.roles import CENSOR, GROUP, LABEL, OFFSET, ROLES, VALIDATION, WEIGHT
from sparkgb.core.data.row_keys import Dealer, RowKeys, word_hashes

RAW_BLOCK_BYTES = 8 * 2**20
LABEL_PLACE = -1  # the label's place among the categorical columns

_OPTIONAL = ("weight", "offset", "plain_keys", "group", "censor")


@dataclass(frozen=True)
class Source:
    """Describes the Arrow batches of a fit.

    Their columns are "x0", "x1", ... or the vector fields "size", "indices" and "values"; then one for each
    role that is in use, under the role's name. Numeric features may also come in lists, "group0" and so on.
    """

    names: dict[str, str]  # the user's name for "features" and for each role
    is_vector: bool
    width: int | None  # a vector's may be unknown until it is read
    categorical: tuple[int, ...]
    has_classes: bool
    declared_classes: int = 0  # by the label's ML metadata
    match: Match | None = None  # where a model's features are, if the input is not laid out as in training
    groups: tuple[tuple[int, ...], ...] = ()  # the features in each list


@dataclass
class RawBlock:
    """Some training rows, or some validation rows, before they are binned."""

    features: Features
    label: np.ndarray | Text
    keys: np.ndarray
    is_validation: bool
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    plain_keys: np.ndarray | None = None  # as `keys`, but blind to any weights and names of queries
    group: np.ndarray | None = None  # a hash of each row's query
    censor: np.ndarray | None = None  # true where the event was seen

    @property
    def fingerprint(self) -> np.ndarray:
        """The row count and the wrapping sum of the rows' keys."""
        return np.array([len(self.keys), self.keys.view(np.int64).sum()])

    def take(self, rows: np.ndarray, is_validation: bool) -> "RawBlock":
        label = self.label
        label = Text(label.codes[rows], label.words) if isinstance(label, Text) else label[rows]
        optional = {name: own[rows] for name in _OPTIONAL if (own := getattr(self, name)) is not None}
        return RawBlock(self.features.take(rows), label, self.keys[rows], is_validation, **optional)

    def dealt_keys(self, dealer: Dealer) -> np.ndarray:
        """Rows with the same key are held out together. Those of a query are judged against each other."""
        return dealer.keys(self.features, self.label) if self.group is None else self.group

    def folds(self, dealer: Dealer, count: int) -> np.ndarray:
        return (self.dealt_keys(dealer) % np.uint64(count)).astype(np.intp)

    def categorical_columns(self) -> dict[int, Text]:
        return (
            {**self.features.text, LABEL_PLACE: self.label}
            if isinstance(self.label, Text)
            else self.features.text
        )

    def to_arrays(self) -> Arrays:
        numbers = self.features.numbers
        arrays = {"keys": self.keys, "facts": np.array([self.features.width, self.is_validation])}
        if isinstance(numbers, Sparse):
            arrays |= {"ends": numbers.ends, "indices": numbers.indices}
        arrays["numbers"] = narrowed(numbers.values if isinstance(numbers, Sparse) else numbers)
        for name in ("label", *_OPTIONAL):
            if isinstance(column := getattr(self, name), np.ndarray):
                arrays[name] = column
        for place, (codes, words) in self.categorical_columns().items():
            arrays |= with_prefix(str(place), {"codes": codes, **from_words(words)})
        return arrays

    @staticmethod
    def from_arrays(arrays: Arrays) -> "RawBlock":
        text = {int(place): Text(part["codes"], to_words(part)) for place, part in by_prefix(arrays).items()}
        label = text.pop(LABEL_PLACE) if LABEL_PLACE in text else arrays["label"]
        values = arrays["numbers"].astype(np.float64, copy=False)
        numbers = Sparse(arrays["ends"], arrays["indices"], values) if "ends" in arrays else values
        width, is_validation = arrays["facts"].tolist()
        features = Features(len(arrays["keys"]), width, numbers, text)
        return RawBlock(features, label, arrays["keys"], bool(is_validation), *map(arrays.get, _OPTIONAL))


def narrowed(values: np.ndarray) -> np.ndarray:
    """As float32 where that loses nothing, since every stored byte is read again."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if ((narrow == values) | np.isnan(narrow)).all() else values


def read_raw_blocks(
    batches: Iterable[pa.RecordBatch], source: Source, most_bytes: int = 0
) -> Iterator[RawBlock]:
    """Check the rows and regroup them. Rows of weight zero are as good as absent, and end here."""
    for table in _regroup(batches, source, most_bytes or RAW_BLOCK_BYTES):
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        raw = _read(columns, source)
        kept = np.ones(len(table), bool) if raw.weight is None else raw.weight > 0
        held_out = np.zeros(len(table), bool)
        if VALIDATION in columns:
            held_out = finite(columns, VALIDATION, source) != 0
        if kept.all() and not held_out.any():
            yield raw
            continue
        for is_validation in (False, True):
            rows = np.flatnonzero(kept & (held_out == is_validation))
            if len(rows):
                yield raw.take(rows, is_validation)


def _regroup(batches: Iterable[pa.RecordBatch], source: Source, most_bytes: int) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    room = most_bytes
    for batch in batches:
        if not len(batch):
            continue
        row_bytes = max(
            batch.nbytes // len(batch), 8 * (batch.num_columns + sum(map(len, source.groups))), 128
        )
        while len(batch):
            rows = min(len(batch), room // row_bytes + 1)
            waiting.append(batch.slice(0, rows))
            batch = batch.slice(rows)
            room -= rows * row_bytes
            if room <= 0:
                yield pa.Table.from_batches(waiting)
                waiting, room = [], most_bytes
    if waiting:
        yield pa.Table.from_batches(waiting)


def read_features(columns: dict[str, pa.Array], source: Source) -> Features:
    if source.is_vector:
        fields = (columns["size"], columns["indices"], columns["values"])
        features = from_vectors(*fields, source.names["features"], source.width, source.categorical)
    else:
        alone = {int(name[1:]): column for name, column in columns.items() if name.startswith("x")}
        grouped = {group: columns[f"group{number}"] for number, group in enumerate(source.groups)}
        features = from_columns(alone, source.categorical, grouped)
    if source.match is not None:
        features = features.selected(source.match.places)
        for feature, codes in source.match.recodes.items():
            features.text[feature] = features.text[feature].renamed(codes)
    return features


def read_label(columns: dict[str, pa.Array], source: Source) -> np.ndarray | Text:
    if not source.has_classes:
        return finite(columns, LABEL, source)
    if pa.types.is_floating(columns[LABEL].type) or columns[LABEL].null_count:
        finite(columns, LABEL, source)
    return as_text(columns[LABEL])


def _read(columns: dict[str, pa.Array], source: Source) -> RawBlock:
    features, label = read_features(columns, source), read_label(columns, source)
    readers = {GROUP: read_group, WEIGHT: read_weight}
    given = (role for role in ROLES if role in columns and role != LABEL)
    others: dict[str, Any] = {role: readers.get(role, finite)(columns, role, source) for role in given}
    weight, keys = others.get(WEIGHT), RowKeys(features, label)
    block = RawBlock(features, label, keys.including(others.values()), False, weight, others.get(OFFSET))
    if GROUP in others:
        block.group = word_hashes(others[GROUP].words)[others[GROUP].codes]
    if CENSOR in others:
        block.censor = read_censor(columns, source)
    if others.keys() & readers:
        block.plain_keys = keys.including(values for role, values in others.items() if role not in readers)
    return block


def read_weight(columns: dict[str, pa.Array], role: str, source: Source) -> np.ndarray:
    if (weight := finite(columns, role, source)).min() < 0:
        raise InputError(f"{role} column {source.names[role]!r} has a negative value: {weight.min():g}")
    return weight


def read_group(columns: dict[str, pa.Array], role: str, source: Source) -> Text:
    group = as_text(columns[role])
    if (group.codes < 0).any():
        raise InputError(f"{role} column {source.names[role]!r} has a null or NaN value")
    return group


def read_censor(columns: dict[str, pa.Array], source: Source) -> np.ndarray:
    values = finite(columns, CENSOR, source)
    if (others := values[(values != 0) & (values != 1)]).size:
        raise InputError(
            f"censor column {source.names[CENSOR]!r} has the value {others[0]:g}, "
            "but must be 1 where the event was seen and 0 where it was not"
        )
    return values == 1


def finite(columns: dict[str, pa.Array], role: str, source: Source) -> np.ndarray:
    if columns[role].null_count:
        raise InputError(f"{role} column {source.names[role]!r} has a null value")
    values = as_numbers(columns[role])
    if not np.isfinite(values).all():
        fault = "a NaN" if np.isnan(values).any() else "an infinite"
        raise InputError(f"{role} column {source.names[role]!r} has {fault} value")
    return values + 0.0
