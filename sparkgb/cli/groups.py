"""A model for each group, seen as the commands see one model."""

from dataclasses import replace
from typing import Any

from sparkgb.cli.models import Kinds
from sparkgb.cli.reading.csv_types import WHOLE_NUMBER
from sparkgb.core.base.packing import from_text
from sparkgb.core.data.classes import Classes
from sparkgb.ml.by_group import packed
from sparkgb.ml.by_group.members import Member
from sparkgb.ml.by_group.model import GroupedModel

# By the kind of a key, how a CSV column is read where that has another name.
_CSV_KINDS = {
    "integer": WHOLE_NUMBER,
    "decimal": "number",
    "float": "number",
    "timestamp_ntz": "timestamp",
    "binary": "text",
}


def is_grouped(model: Any) -> bool:
    return isinstance(model, GroupedModel)


def typical(model: Any) -> Any:
    """The model itself, or the first group's, which has the same columns, task and Params as the others."""
    return model.modelFor(model.groups[0]) if is_grouped(model) else model


def key_kinds(model: Any) -> Kinds:
    keys = zip(model.groupCols, model._keys.kinds, strict=True) if is_grouped(model) else ()
    return {name: _CSV_KINDS.get(kind, kind) for name, kind in keys}


def remember(model: Any, file_options: dict[str, Any]) -> None:
    """Only the typical model keeps them, since they may list thousands of categories."""
    keeper = typical(model)
    keeper._file_options = file_options
    if is_grouped(model):
        model._members[next(iter(model._members))] = Member.of(keeper)


def with_all_classes(model: Any) -> Any:
    """A copy in which every group has the classes of all, so that a column means the same in every row."""
    if not (is_grouped(model) and model.hasParam("probabilityCol")):
        return model
    outlines = {key: packed.outline(member.booster) for key, member in model._members.items()}
    labels: list[Any] = sorted({label for own in outlines.values() for label in own.classes or ()})
    model = model.copy()
    model._members = members = dict(model._members)
    for key, outline in outlines.items():
        if (own := outline.class_labels) and outline.classes != labels:
            classes = Classes(tuple(labels), tuple(labels.index(own.labels[at]) for at in own.present))
            widened = from_text(replace(outline, class_labels=classes).to_json())
            members[key] = members[key]._replace(booster=members[key].booster | {"outline": widened})
    return model
