"""The model of models that `fitByGroup` returns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.param import Param
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkgb.core.base.documents import all_are, open_document, require
from sparkgb.core.base.errors import InputError
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.shap import Explainer
from sparkgb.ml.by_group import packed
from sparkgb.ml.by_group.keys import KEY, Key, Keys
from sparkgb.ml.by_group.members import Member
from sparkgb.ml.by_group.scoring import ByGroup, Finder, GroupOutputs
from sparkgb.ml.by_group.shelf import Shelf
from sparkgb.ml.model import NewColumns, TreeModel, with_columns
from sparkgb.ml.outputs import Outputs
from sparkgb.ml.params.base import CheckedParams
from sparkgb.ml.persistence import Saved, class_named
from sparkgb.ml.udfs import blank_row, struct_udf

FORMAT = "sparkgb-groups"
VERSION = 1

_READY_BYTES = 2**26  # of models that a task keeps ready to predict, which takes about their packed size


class GroupedModel(Model, CheckedParams, Saved):
    """A model for each group, with those models' Params. `transform` sends each row to its own."""

    def __init__(
        self, kind: type[TreeModel], keys: Keys, members: dict[str, Member], failures: dict[str, str]
    ) -> None:
        """Both dicts go by spelt keys."""
        super().__init__()
        self._kind, self._keys, self._members, self._failures = kind, keys, members, failures
        self._spelt = {keys.read(spelt): spelt for spelt in members}
        for name in dir(kind):
            if isinstance(param := getattr(kind, name), Param) and name != "initialModel":
                setattr(self, name, param._copy_new_parent(self))
        self._params = None  # PySpark lists them again

    @property
    def groupCols(self) -> list[str]:
        return list(self._keys.names)

    @property
    def groups(self) -> list[Key]:
        """The keys of the groups that have a model, in order. With several columns, each is a tuple."""
        return list(self._spelt)

    @property
    def failures(self) -> dict[Key, str]:
        """By key, why a group has no model."""
        return {self._keys.read(spelt): cause for spelt, cause in self._failures.items()}

    def modelFor(self, *key: Any) -> Any:
        """One group's ordinary model."""
        wanted = self._keys.given(key)
        if wanted not in self._spelt:
            cause = self.failures.get(wanted, "fitByGroup saw no such rows")
            raise InputError(f"the group {self._keys.title(wanted)} has no model: {cause}")
        return self._model(self._members[self._spelt[wanted]])

    def setParams(self, **params: Any) -> Self:
        """Such as `predictionCol` or `contributionsCol`, for all groups."""
        return self._set(**params)

    def __repr__(self) -> str:
        sizes = f"numGroups={len(self._members)}, numFailures={len(self._failures)}"
        return f"GroupedModel: uid={self.uid}, groupCols={self.groupCols}, {sizes}"

    def _model(self, member: Member) -> TreeModel:
        values = {param.name: value for param, value in self._paramMap.items()}
        return member.model(self._kind, self.uid)._set(**values)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """One group's model lays out the columns, and each UDF that it asks for serves all groups."""
        order = sorted(self._members, key=json.loads)  # as Spark sorts the keys' texts
        finder = Finder(self._keys.for_scoring(dataset), list(map(self._keys.read, order)))
        spark, key = dataset.sparkSession, {KEY: self._keys.spelt(dataset)}
        outlines = [packed.outline(member.booster) for member in self._members.values()]
        model = self._stand_in(outlines)
        inputs, source = model._inputs(dataset)
        outputs_of = partial(GroupOutputs, source, model._booster.classes or [])

        @cache
        def shelf(explains: bool) -> Shelf:
            return Shelf(spark, [packed.for_scoring(self._members[own].booster, explains) for own in order])

        def apply(compute: Any, results: dict[str, str]) -> Column:
            boosters = shelf(isinstance(next(iter(compute.args), None), Explainer))
            by_group = ByGroup(finder, boosters, room, outputs_of, compute, blank_row(results))
            return struct_udf(spark, inputs | key, by_group, results)

        size = sum(packed.size_of(member.booster) for member in self._members.values())
        room = max(len(order) * _READY_BYTES // size, 1)
        if room < len(order) and not dataset.isStreaming:  # so that a task unpacks each model only once
            dataset, room = dataset.sortWithinPartitions(self._keys.texts(dataset)), 1
        is_known = struct_udf(spark, key, finder, {"group": "long"})["group"] >= 0
        new = self._for_all_groups(model._new_columns(Outputs(model._booster, source), apply), outlines)
        return with_columns(dataset, [(name, F.when(is_known, value), facts) for name, value, facts in new])

    def _stand_in(self, outlines: Sequence[Booster]) -> TreeModel:
        """The model with the widest outputs, given all groups' classes."""
        widths = [(own.schema.width + 1) * len(own.start) for own in outlines]
        model = self._model(list(self._members.values())[widths.index(max(widths))])
        if classes := model._booster.class_labels:
            distinct = {tuple(own.classes or ()) for own in outlines}
            if len(distinct) > 1 and self._optional("thresholds"):
                raise InputError("thresholds needs the same classes in every group; unset it")
            labels: list[Any] = sorted(set().union(*distinct))
            model._with_booster(replace(model._booster, class_labels=replace(classes, labels=tuple(labels))))
        return model

    def _for_all_groups(self, new: NewColumns, outlines: Sequence[Booster]) -> NewColumns:
        """Without the ML metadata that would be wrong for some group."""
        shapes = {(tuple(own.classes or ()), own.schema.width, len(own.start)) for own in outlines}
        trees = {packed.tree_count(member.booster) for member in self._members.values()}
        leaves = self._optional("leafCol")
        return [
            (name, value, facts if len(trees if name == leaves else shapes) == 1 else {})
            for name, value, facts in new
        ]

    def _saved_state(self) -> tuple[dict[str, Any], Booster | None]:
        return {
            "format": FORMAT,
            "version": VERSION,
            "class": f"sparkgb.{self._kind.__name__}",
            "columns": {"names": self._keys.names, "kinds": self._keys.kinds},
            "groups": [{"key": json.loads(key), **own.to_document()} for key, own in self._members.items()],
            "failures": [{"key": json.loads(key), "cause": cause} for key, cause in self._failures.items()],
        }, None

    @classmethod
    def _from_saved(cls, state: dict[str, Any], booster: Booster | None) -> Self:
        head = {name: state.get(name) for name in ("format", "version")}
        open_document(json.dumps(head), FORMAT, VERSION, "grouped model")
        kind, names, kinds = class_named(state["class"]), state["columns"]["names"], state["columns"]["kinds"]
        require(issubclass(kind, TreeModel) and state["groups"], "groups")
        require(all_are(names, str) and len(names) == len(kinds), "group columns")
        members = {json.dumps(own["key"]): Member.from_document(own) for own in state["groups"]}
        failures = {json.dumps(own["key"]): str(own["cause"]) for own in state["failures"]}
        return cls(kind, Keys(tuple(names), tuple(kinds)), members, failures)
