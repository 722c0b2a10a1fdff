"""What all gradient boosted estimators and models share."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.constraints import problem_of
from sparkgb.core.boost.settings import BOOSTING, Settings
from sparkgb.core.model.booster import Booster
from sparkgb.ml.estimator import Fitted, TreeEstimator
from sparkgb.ml.model import TreeModel
from sparkgb.ml.params.generated import GradientModelParams, RoundEstimatorParams, RoundModelParams
from sparkgb.ml.params.inheritance import Inheriting, of_booster
from sparkgb.ml.reporting import TrainingSummary


class GradientEstimator(Inheriting, TreeEstimator[Fitted], RoundEstimatorParams):
    _method = BOOSTING


class GradientModel(TreeModel, GradientModelParams, RoundModelParams):
    _task: ClassVar[str]

    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        if booster.task != self._task:
            raise InputError(f"this Booster is for {booster.task}")
        super().__init__(booster, summary, label_type)
        self._setDefault(
            **{name: value for name, value in of_booster(booster).items() if name != "offsetCol"}
        )
        self._set(offsetCol=booster.offset_column)

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        super()._restore_params(usual, {"offsetCol": None} | values)
        if self._booster.problem is None:  # format version 1 had these only as Params
            monotone = {name: sign for name, sign in (self.getMonotoneConstraints() or {}).items() if sign}
            settings = Settings(monotone=monotone, interactions=self.getInteractionConstraints() or ())
            problem = problem_of(settings, self._booster.schema, self.getOffsetCol() or None)
            self._booster = self._pointed = replace(self._booster, problem=problem)
        return self
