"""What the commands ask of a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from sparkgb.cli.options import UsageError

PREDICTED_LABEL = "predictedLabel"

Kinds = dict[str, str | None]  # by column; None where the values decide


def param(stage: Any, name: str) -> Any:
    """A Param's value, or None if the stage lacks it or it is unset or empty."""
    return stage._optional(name) or None


def is_classifier(model: Any) -> bool:
    return hasattr(model, "classes")


def feature_kinds(model: Any) -> Kinds:
    """Empty for a model of vectors, or for None."""
    schema = model and model.booster.schema
    return dict(zip(schema.names, schema.kinds, strict=True)) if schema and schema.kinds else {}


def input_kinds(model: Any) -> Kinds:
    """Of the columns that `transform` reads."""
    kinds = feature_kinds(model) or {model.getFeaturesCol(): None}
    return kinds | {offset: "number"} if (offset := param(model, "offsetCol")) else kinds


def points_of(model: Any) -> dict[str, Sequence[float]]:
    """For each column of quantiles or of survival chances that the model adds, its probabilities or times."""
    return {} if is_classifier(model) else dict(filter(all, model._vectors().values()))


def spell(value: str | bool | float) -> str:
    """A class, a probability or a time, as part of a name."""
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, bool) else f"{value:.15g}"


def output_params(model: Any) -> list[str]:
    """The Params that say what `transform` adds."""
    return [own.name for own in model._declared() if own.on_models and not own.inherited]


def output_columns(model: Any) -> dict[str, str]:
    """By Param, the name of each output, which is empty for one that is switched off."""
    return {name: param(model, name) or "" for name in output_params(model) if name.endswith("Col")}


def set_params(model: Any, given: Mapping[str, Any], from_file: Mapping[str, Any]) -> None:
    """Those that a fitted model heeds. A settings file also serves `train`, so only its outputs count."""
    heeded = [own.name for own in model._declared() if own.on_models]
    if wrong := [name for name in given if model.hasParam(name) and name not in heeded]:
        raise UsageError(f"{wrong[0]} is settled by training; this model takes {', '.join(heeded)}")
    outputs = {name: from_file[name] for name in output_params(model) if name in from_file}
    model._set(**outputs | dict(given))


def set_columns(stage: Any, columns: Mapping[str, str]) -> None:
    """From --label, --group and --censor, by the option's name."""
    for option, name in columns.items():
        if not stage.hasParam(f"{option}Col"):
            raise UsageError(f"--{option} is for {'ranking' if option == 'group' else 'survival'} models")
        stage._set(**{f"{option}Col": name})
