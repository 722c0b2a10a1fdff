"""A pipeline's stages before its model, and what they need of the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.ml import feature
from pyspark.sql import DataFrame

from sparkgb.cli.groups import key_kinds, typical
from sparkgb.cli.models import Kinds, input_kinds, output_columns
from sparkgb.ml.persistence import Saved

_READ_TEXT = (feature.StringIndexerModel, feature.Tokenizer, feature.RegexTokenizer)
_READ_NUMBERS = (feature.Binarizer, feature.Bucketizer, feature.ImputerModel, feature.OneHotEncoderModel)
_READ_ANY_COLUMN = (feature.SQLTransformer, feature.RFormulaModel)


@dataclass(frozen=True)
class Stages:
    members: tuple[Any, ...] = ()

    def transform(self, data: DataFrame) -> DataFrame:
        for stage in self.members:
            data = stage.transform(data)
        return data

    def making(self, wanted: Kinds, available: Sequence[str]) -> tuple["Stages", Kinds]:
        """The stages that the columns `wanted` come from, and the input's columns that all of it takes."""
        needed: list[Any] = []
        for place, stage in reversed(list(enumerate(self.members))):
            if isinstance(stage, _READ_ANY_COLUMN):
                earlier = [name for own in self.members[:place] for name in _written(own)]
                wanted = {name: wanted.get(name) for name in [*available, *earlier]}
            elif wanted.keys() & (written := _written(stage)):
                wanted = _read(stage, wanted) | {n: kind for n, kind in wanted.items() if n not in written}
            else:
                continue
            needed.insert(0, stage)
        return Stages(tuple(needed)), wanted

    def writes(self, name: str) -> bool:
        return any(name in _written(stage) for stage in self.members)

    def categories(self) -> dict[str, set[str]]:
        """By column, the values that an indexer knows."""
        return {
            name: set(labels)
            for stage in self.members
            if isinstance(stage, feature.StringIndexerModel)
            for name, labels in zip(_columns(stage, "input"), stage.labelsArray, strict=True)
        }


def _read(stage: Any, wanted: Kinds) -> Kinds:
    if isinstance(stage, Saved):
        return key_kinds(stage) | input_kinds(typical(stage))
    names = _columns(stage, "input") or _columns(stage, "features")
    if isinstance(stage, feature.StringIndexerModel):  # it passes over a column that is absent, as a label is
        names = [name for name, made in zip(names, _written(stage), strict=True) if made in wanted]
    kind = "text" if isinstance(stage, _READ_TEXT) else "number" if isinstance(stage, _READ_NUMBERS) else None
    return dict.fromkeys(names, kind)


def _written(stage: Any) -> list[str]:
    if isinstance(stage, Saved):
        return list(output_columns(stage).values())
    return _columns(stage, "output") or _columns(stage, "input")  # a VectorSizeHint changes its input


def _columns(stage: Any, side: str) -> list[str]:
    if stage.hasParam(f"{side}Cols") and stage.isDefined(f"{side}Cols"):
        return list(stage.getOrDefault(f"{side}Cols"))
    has_one = stage.hasParam(f"{side}Col") and stage.isDefined(f"{side}Col")
    return [stage.getOrDefault(f"{side}Col")] if has_one else []
