"""The roles that a column can have in a fit, beside being a feature."""

from typing import NamedTuple

import numpy as np

LABEL, WEIGHT, OFFSET, VALIDATION = "label", "weight", "offset", "validation"
GROUP, CENSOR = "group", "censor"


class Role(NamedTuple):
    param: str  # the Param that names the column
    holds: str  # "numeric", "boolean" or "any"; a classifier's label may also be text


# A row's key hashes these in this order, and checkpoints know a fit by its keys. So add new roles last.
ROLES = {
    LABEL: Role("labelCol", "numeric"),
    WEIGHT: Role("weightCol", "numeric"),
    OFFSET: Role("offsetCol", "numeric"),
    VALIDATION: Role("validationIndicatorCol", "boolean"),
    GROUP: Role("groupCol", "any"),
    CENSOR: Role("censorCol", "boolean"),
}


class Targets(NamedTuple):
    """What a loss may read of some rows."""

    label: np.ndarray  # doubles; for a classifier, the class's position among those that have scores
    censor: np.ndarray | None = None  # true where the event was seen
    query_starts: np.ndarray | None = None  # of whole queries, each sorted by label; and the end
