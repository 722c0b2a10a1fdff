"""What all estimators share: the way from Params to a fit."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.losses.loss import CUSTOM
from sparkgb.core.boost.losses.registry import LOSS_PARAMS, losses_with
from sparkgb.core.boost.metrics.registry import metric_for
from sparkgb.core.boost.settings import BOOSTING, FOREST, Settings
from sparkgb.core.boost.training import Trained
from sparkgb.core.boost.tuning import TUNED
from sparkgb.core.data.matching import match
from sparkgb.core.data.roles import ROLES
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import Options
from sparkgb.engines.selection import train_on_spark
from sparkgb.ml import columns
from sparkgb.ml.by_group.fitting import fit_by_group
from sparkgb.ml.by_group.model import GroupedModel
from sparkgb.ml.columns import Inputs
from sparkgb.ml.grid import Grid
from sparkgb.ml.model import TreeModel
from sparkgb.ml.params.generated import TreeEstimatorParams
from sparkgb.ml.persistence import Saved
from sparkgb.ml.reporting import LISTENERS, ProgressDisplay, TrainingSummary

Fitted = TypeVar("Fitted", bound=TreeModel)


class TreeEstimator(Estimator[Fitted], TreeEstimatorParams, Saved):
    _method: ClassVar[str]
    _task: ClassVar[str]

    @abstractmethod
    def _model_type(self) -> type[Fitted]: ...

    def fitMultiple(self, dataset: DataFrame, paramMaps: Sequence[Any]) -> Iterator[tuple[int, Fitted]]:
        """Fits that use the same columns read the rows once, and find their bins once for each maxBins."""
        return Grid(dataset, [self.copy(params)._resolved(dataset) for params in paramMaps])

    def fitByGroup(self, dataset: DataFrame, *groupCols: str | Sequence[str]) -> GroupedModel:
        """A model for each value of these columns, which is the one that `fit` gives on its rows alone."""
        return fit_by_group(self, dataset, groupCols)

    def _fit(self, dataset: DataFrame) -> Fitted:
        model = self._resolved(dataset)._fit_alone(dataset)
        for listener in LISTENERS:
            listener(model)
        return model

    def _fit_alone(self, frame: DataFrame) -> Fitted:
        return next(Grid(frame, [self]))[1]

    def _resolved(self, frame: DataFrame) -> Self:
        """With what it inherits set."""
        return self

    def _settings(self) -> Settings:
        values = {param.setting: self._passed_on(param) for param in self._declared() if param.setting}
        of_loss = {param.name: self._passed_on(param) for param in self._declared() if param.of_loss}
        asked = self._optional("evalMetric") or Settings.metric
        metric, *other_metrics = [asked] if isinstance(asked, str) else asked
        initial, is_tuned = self._optional("initialModel"), self._optional("autoTune")
        return Settings(
            method=self._method,
            loss_params=_without_none(of_loss),
            metric=metric,
            other_metrics=tuple(other_metrics),
            uses_entropy=self.getImpurity() == "entropy",
            initial=getattr(initial, "booster", initial),
            tuned=tuple(name for name, param in TUNED.items() if is_tuned and not self.isSet(param)),
            **_without_none(values),
        )

    def _options(self) -> Options:
        values = {param.option: self._passed_on(param) for param in self._declared() if param.option}
        return Options(**_without_none(values))

    def _inputs(self, frame: DataFrame) -> Inputs:
        listed = self._passed_on(self.featuresCols)
        inputs = Inputs(
            features=self.getFeaturesCol() if listed is None else tuple(listed),
            categorical=tuple(self._passed_on(self.categoricalCols) or ()),
            roles=tuple((name, self._optional(role.param)) for name, role in ROLES.items()),
            has_classes=self.hasParam("probabilityCol"),
        )
        if (initial := self._settings().initial) is None:
            return inputs
        # What was categorical stays so, wherever it is now.
        given = columns.schema_of(frame, inputs)
        places = match(initial.schema, given, "the data for initialModel").places
        kept = (places[feature] for feature in initial.schema.categorical)
        names = (given.name(place) if given.names else str(place) for place in kept)
        return replace(inputs, categorical=(*inputs.categorical, *names))

    def _check(self, frame: DataFrame) -> None:
        """All that can be refused before a job starts."""
        columns.check_frame(frame)
        settings, inputs = self._settings(), self._inputs(frame)
        if frame.isStreaming:
            raise InputError("fit needs a batch DataFrame; only transform works on a stream")
        if self.isSet("featuresCols") and self.getOrDefault("featuresCol") != "features":
            raise InputError("set either featuresCol or featuresCols, not both")
        if settings.loss == CUSTOM:
            raise InputError("lossType was a Loss of your own, whose code is not saved; set it again")
        for name in settings.metrics:
            metric_for(name, self._task, "evalMetric")
        for name in ("groupCol", "censorCol"):
            if self.hasParam(name) and not self._optional(name):
                raise InputError(f"{type(self).__name__} needs {name}")
        if settings.patience and not self._optional("validationIndicatorCol") and not settings.tuned:
            raise InputError("earlyStoppingRounds needs validationIndicatorCol")
        for name, value in settings.loss_params.items():
            losses = losses_with(name)
            if (
                value != LOSS_PARAMS[name].default
                and settings.loss not in losses
                and not self.isSet("lossType")
            ):
                raise InputError(f"{name} is for the {losses[0]} loss; set lossType={losses[0]!r} too")
        if settings.uses_entropy and (self._method == BOOSTING or not inputs.has_classes):
            raise InputError(
                "impurity 'entropy' is for AdaBoost and classifying forests; these trees go by variance"
            )
        taken = {name.lower() for name in frame.columns}
        for param in ("predictionCol", "probabilityCol", "rawPredictionCol"):
            if (name := self._optional(param)) and name.lower() in taken:
                raise InputError(f"output column {name!r} already exists; drop it, or set {param}")
        schema = columns.schema_of(frame, inputs)
        if schema.width:
            for name in settings.monotone:
                schema.index(name, "monotoneConstraints")
            for name in (name for group in settings.interactions for name in group):
                schema.index(name, "interactionConstraints")

    def _train(self, frame: DataFrame, read: Callable[[], Dataset]) -> Fitted:
        settings, started = self._settings(), time.perf_counter()
        dataset = read()
        seconds = {"read": time.perf_counter() - started}
        if settings.most_seconds:
            settings = replace(settings, most_seconds=settings.most_seconds - seconds["read"])
        with closing(ProgressDisplay(settings.metrics, shows_loss=self._method != FOREST)) as display:
            trained, engine = train_on_spark(dataset, settings, self._options(), display)
        return self._model_of(trained, engine, seconds, frame)

    def _model_of(self, trained: Trained, engine: str, seconds: dict[str, float], frame: DataFrame) -> Fitted:
        """`seconds` are those of the phases before the training."""
        booster, chosen, progress, later, tuning = trained
        report = tuning and tuning.report()
        histories = dict(
            zip(self._settings().metrics, map(list, zip(*progress.metrics, strict=True)), strict=False)
        )
        summary = TrainingSummary(
            engine,
            progress.objective,
            progress.validation,
            progress.best_round,
            seconds | later,
            report,
            histories,
        )
        label_type = columns.find(frame, self.getOrDefault("labelCol"), "label").dataType.simpleString()
        model = self._model_type()(booster, summary, label_type)
        self._copyValues(model._resetUid(self.uid))
        model._setDefault(**report["chosen"] if report else {})
        model._setDefault(maxDepth=chosen.max_depth)
        if chosen.max_leaves:
            model._setDefault(maxLeaves=chosen.max_leaves)
        if model.hasParam("stepSize"):
            model._setDefault(stepSize=booster.step_size)._set(callbacks=None)
        if model.hasParam("initialModel"):
            model._setDefault(
                splitShrinkage=chosen.split_shrinkage, fadingShrinkage=chosen.has_fading_shrinkage
            )
            model._set(initialModel=None)
        return model._trained_on(frame)


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
