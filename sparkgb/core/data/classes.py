"""Class labels: which there are, and their places in `probability`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.features import Text, as_text
from sparkgb.core.data.schema import BOOLEAN, TEXT

MAX_CLASSES = 1000

Label = float | str | bool


@dataclass(frozen=True)
class Classes:
    labels: tuple[Label, ...]  # in the order of `probability`
    present: tuple[int, ...]  # the places of those that occur in the training rows; only they get scores

    @staticmethod
    def of(words: list[str], kind: str, column: str, declared: int = 0) -> "Classes":
        """From the distinct labels of the training rows, spelt as `as_text` spells them."""
        found: list[Label]
        labels: list[Label]
        check_class_count(declared, column)
        if kind == TEXT:
            found = labels = [*sorted(words)]
        elif kind == BOOLEAN:
            found, labels = [word == "1" for word in words], [False, True]
        else:
            numbers = sorted(map(float, words))
            found = [*numbers]
            if numbers in ([-1], [-1, 1]):
                labels = [-1.0, 1.0]
            else:
                for number in numbers:
                    if not (number.is_integer() and 0 <= number < MAX_CLASSES):
                        raise InputError(
                            f"label column {column!r} has the value {number:g}, but numeric classes must be "
                            f"whole and from 0 to {MAX_CLASSES - 1}, or -1 and +1; cast the column to string"
                        )
                labels = [float(number) for number in range(max(int(numbers[-1]) + 1, declared, 2))]
        return Classes(tuple(labels), tuple(sorted(labels.index(label) for label in found)))

    @property
    def words(self) -> pa.Array:
        """The present labels, spelt as `as_text` spells them."""
        return as_text(pa.array([self.labels[place] for place in self.present])).words

    def encode(self, label: Text) -> np.ndarray:
        """Each row's position among the present classes, or their number for any other label."""
        return label.recode(self.words).astype(np.float64)

    def of_rows(self, label: Text | np.ndarray, column: str) -> np.ndarray:
        """The same, but any other label is an error."""
        assert isinstance(label, Text)
        encoded = self.encode(label)
        if (is_unknown := encoded == len(self.present)).any():
            word = label.words[label.codes[is_unknown.argmax()]].as_py()
            raise InputError(f"label column {column!r} has the class {word!r}, which the model never saw")
        return encoded

    @property
    def predictions(self) -> np.ndarray:
        """What `prediction` says for each place: a numeric label itself, or else the place."""
        is_numeric = isinstance(self.labels[0], float)
        return np.array(self.labels if is_numeric else range(len(self.labels)), np.float64)

    def spread(self, by_present: np.ndarray, absent: float) -> np.ndarray:
        """From present classes x rows to rows x all classes."""
        matrix = np.full((by_present.shape[1], len(self.labels)), absent)
        matrix[:, self.present] = by_present.T
        return matrix


def check_class_count(count: float, column: str) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"label column {column!r} has more than {MAX_CLASSES:,} classes, which is the limit")
