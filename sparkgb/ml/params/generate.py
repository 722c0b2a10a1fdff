"""Writes generated.py from the declarations, since editors cannot see methods that are made at run time."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from pyspark.ml.classification import ProbabilisticClassifier

from sparkgb.ml.params import declarations
from sparkgb.ml.params.base import CheckedParams, Declared

TARGET = Path(__file__).with_name("generated.py")

_HEAD = '''"""The Params' keywords, getters and setters. Do not edit: `make params` writes this file."""

# mypy: disable-error-code="override"

from typing import Any, Self, TypedDict

from sparkgb.core.boost.losses.loss import Loss
from sparkgb.ml.params import declarations
'''


def source() -> str:
    groups = [kind for kind in CheckedParams.__subclasses__() if kind.__module__ == declarations.__name__]
    return "\n\n".join([_HEAD, *(text for group in groups for text in _classes_of(group))])


def _classes_of(group: type[CheckedParams]) -> Iterator[str]:
    stem = group.__name__.removesuffix("Params")
    losses = getattr(group, "_losses", ())
    of_losses = list(dict.fromkeys(param.name for loss in losses for param in loss.params().values()))
    params = {name: value for name, value in vars(group).items() if isinstance(value, Declared)}
    params |= {name: declarations.of_a_loss(name) for name in of_losses}
    keywords: list[str] = []
    of_models: list[str] = []
    of_estimators: list[str] = []
    if of_losses:
        of_models.append("".join(f'    {name} = declarations.of_a_loss("{name}")\n' for name in of_losses))
    for name, param in params.items():
        title, kind = name[0].upper() + name[1:], _type_of(param)
        optional = kind if kind == "Any" else f"{kind} | None"
        keywords.append(f"    {name}: {optional}\n")
        result = optional if param.default is None else kind
        getter = f'    def get{title}(self) -> {result}:\n        return self._optional("{name}")\n'
        setter = (
            f"    def set{title}(self, value: {optional}) -> Self:\n        return self._set({name}=value)\n"
        )
        # As in MLlib, a model's getNumTrees is a property that counts its trees.
        (of_estimators if name == "numTrees" else of_models).append(getter)
        if stem == "Evaluator" or not hasattr(ProbabilisticClassifier, f"set{title}"):  # else PySpark's serve
            (of_models if param.on_models else of_estimators).append(setter)
    yield f"class {stem}Keywords(TypedDict, total=False):\n" + "".join(keywords)
    if stem.endswith("Evaluator"):
        yield f"class {stem}Accessors(declarations.{group.__name__}):\n" + "\n".join(
            of_models + of_estimators
        )
        return
    yield f"class {stem}ModelParams(declarations.{group.__name__}):\n" + "\n".join(of_models)
    yield f"class {stem}EstimatorParams({stem}ModelParams):\n" + ("\n".join(of_estimators) or "    pass\n")


def _type_of(param: Declared) -> str:
    """What its check returns."""
    annotation = inspect.formatannotation(inspect.signature(param.check).return_annotation)
    return re.sub(r"(\w+\.)+", "", annotation)


if __name__ == "__main__":
    TARGET.write_text(source())
