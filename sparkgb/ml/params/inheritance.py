"""What a GBT estimator takes from its initialModel where a Param is unset."""

from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost import continuation
from sparkgb.core.boost.losses.classification import Logistic, Softmax
from sparkgb.core.boost.losses.custom import behave_alike
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.losses.registry import param_values
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.readout import QUANTILE, QUANTILES
from sparkgb.ml import columns
from sparkgb.ml.params.base import FROM_PARAMS
from sparkgb.ml.params.generated import GradientEstimatorParams


class Inheriting(GradientEstimatorParams):
    """Inherited Params have no entry in the default map, since copying it would then change the model."""

    _task: ClassVar[str]

    def _move_defaults_aside(self) -> None:
        self._inheritable = {param.name: param.inherited for param in self._declared() if param.inherited}
        moved = [param for param in self._defaultParamMap if param.name in self._inheritable]
        self._usual = {param.name: self._defaultParamMap.pop(param) for param in moved}

    def explainParam(self, param: Any) -> str:
        text, param = super().explainParam(param), self._resolveParam(param)
        if self.isSet(param) or (value := self._optional(param.name)) is None:
            return text
        return text.replace(
            "(undefined)", f"({'inherited' if param.name in self._inherited() else 'default'}: {value})"
        )

    def _implied(self, name: str) -> Any:
        values = self._usual | self._inherited() if name in self._inheritable else {}
        return values[name] if name in values else super()._implied(name)

    def _inherited(self) -> dict[str, Any]:
        initial = self.getInitialModel()
        if initial is None:
            return {}
        values = of_booster(getattr(initial, "booster", initial))
        if not isinstance(initial, Booster):
            given = {param.name: value for param, value in initial._paramMap.items()}
            if "lossType" in given:  # which may be a user's Loss, and a Booster lacks its code
                del values["lossType"]
            values = given | values
            if initial.getFeaturesCol() != "features":
                values.pop("featuresCols", None)
        own_vector = self._paramMap.get(self.getParam("featuresCol"), "features")
        if own_vector != "features" or self.isSet("featuresCols"):
            values = {name: value for name, value in values.items() if not name.startswith("featuresCol")}
        if self._paramMap.get(self.getParam("validationIndicatorCol")) == "":
            values.pop("earlyStoppingRounds", None)
        return {name: value for name, value in values.items() if name in self._inheritable}

    def _to_pass_on(self) -> dict[str, Any]:
        """The inherited values that the new model must hold as its own."""
        inherited = self._inherited().items()
        return {
            name: value
            for name, value in inherited
            if not self.isSet(name) and self._inheritable[name] == FROM_PARAMS
        }

    def _resolved(self, frame: DataFrame) -> Self:
        initial, values = self.getInitialModel(), self._to_pass_on()
        if initial is not None:
            continuation.check_kind(getattr(initial, "booster", initial), self._task)
            before = None if isinstance(initial, Booster) else initial.getOrDefault("lossType")
            now = self.getOrDefault("lossType")
            if isinstance(before, Loss) and isinstance(now, Loss) and not behave_alike(before, now):
                raise InputError("lossType is another Loss than the one that initialModel was trained with")
        if "validationIndicatorCol" in values and not columns.has(frame, values["validationIndicatorCol"]):
            del values["validationIndicatorCol"]  # new rows, of which none is held out
            values.pop("earlyStoppingRounds", None)
        is_assembled = "featuresCols" in values and columns.has(frame, "features")
        if is_assembled and not all(columns.has(frame, name) for name in values["featuresCols"]):
            del values["featuresCols"]
        resolved = self.copy()._set(**values)._setDefault(**self._usual)
        resolved._inheritable = {}  # what it has not taken by now does not suit this data
        return resolved

    def _saved_params(self) -> dict[str, dict[str, Any]]:
        """Only the initial model's Booster is saved, so what came from its Params is saved as set."""
        return super(Inheriting, self.copy()._set(**self._to_pass_on()))._saved_params()

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        return super()._restore_params(
            {name: usual[name] for name in usual.keys() - self._inheritable.keys()}, values
        )


def of_booster(booster: Booster) -> dict[str, Any]:
    schema, loss, problem = booster.schema, booster.loss, booster.problem
    values = {
        "lossType": {Softmax.name: Logistic.name, QUANTILES: QUANTILE}.get(loss["name"], loss["name"]),
        **param_values(loss),
        "stepSize": booster.step_size,
        "featuresCols": list(schema.names) if schema.names and schema.kinds else None,
        "categoricalCols": [schema.name(at) if schema.names else str(at) for at in schema.categorical],
    }
    if problem:
        values["offsetCol"] = problem.offset_column
        values["monotoneConstraints"] = {schema.name(at): sign for at, sign in problem.monotone.items()}
        values["interactionConstraints"] = [list(map(schema.name, group)) for group in problem.interactions]
    return {name: value for name, value in values.items() if value not in (None, [], {})}
