"""What all estimators share: the way from Params to a fit."""

import threading
import time
import weakref
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkgb.core.errors import InputError
from sparkgb.core.evaluation import CLASS_METRICS, REGRESSION_METRICS
from sparkgb.core.losses import CUSTOM
from sparkgb.core.matching import match
from sparkgb.core.settings import BOOSTING, FOREST, Settings
from sparkgb.engines import resident
from sparkgb.engines.compiling import compiling_ahead
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import RESIDENT, Options
from sparkgb.engines.training import train
from sparkgb.ml import columns
from sparkgb.ml.columns import Roles
from sparkgb.ml.inheritance import KEPT_BY_THE_CORE
from sparkgb.ml.model import TreeModel
from sparkgb.ml.persistence import Saved
from sparkgb.ml.reporting import ProgressDisplay, TrainingSummary
from sparkgb.ml.setters import TreeSetters

Fitted = TypeVar("Fitted", bound=TreeModel)

_SETTING_OF_PARAM = {
    "maxIter": "rounds",
    "numTrees": "rounds",
    "lossType": "loss",
    "quantile": "quantile",
    "variancePower": "variance_power",
    "huberDelta": "huber_delta",
    "stepRule": "step_rule",
    "stepSize": "step_size",
    "maxDepth": "max_depth",
    "maxLeaves": "max_leaves",
    "maxBins": "max_bins",
    "regLambda": "reg_lambda",
    "splitShrinkage": "split_shrinkage",
    "regAlpha": "reg_alpha",
    "minChildWeight": "min_child_weight",
    "minInstancesPerNode": "min_rows",
    "minWeightFractionPerNode": "min_weight_fraction",
    "minInfoGain": "min_gain",
    "subsamplingRate": "sample_rate",
    "bootstrap": "bootstrap",
    "featureSubsetStrategy": "feature_subset",
    "seed": "seed",
    "monotoneConstraints": "monotone",
    "interactionConstraints": "interactions",
    "evalMetric": "metric",
    "earlyStoppingRounds": "patience",
    "validationTol": "tolerance",
    "maxMemoryInMB": "memory_mb",
}


# Each has an effect under one loss only, and has this value unless it is set.
_LOSS_PARAMS = (
    ("quantile", "quantile", 0.5),
    ("variancePower", "tweedie", 1.5),
    ("huberDelta", "huber", None),
)


class TreeEstimator(TreeSetters, Estimator[Fitted], Saved):
    _method: ClassVar[str]

    @abstractmethod
    def _model_type(self) -> type[Fitted]: ...

    def fitMultiple(self, dataset: DataFrame, paramMaps: Sequence[Any]) -> Iterator[tuple[int, Fitted]]:
        """Fits that use the same columns read the rows once, and find their bins once for each maxBins."""
        return _Grid(dataset, [self.copy(params)._resolved(dataset) for params in paramMaps])

    def _fit(self, dataset: DataFrame) -> Fitted:
        return next(_Grid(dataset, [self._resolved(dataset)]))[1]

    def _resolved(self, frame: DataFrame) -> Self:
        """With what it inherits set."""
        return self

    def _explicit(self, name: str) -> Any:
        """None where the core is left to choose, or to take the initial model's."""
        is_left = name in (*KEPT_BY_THE_CORE, "featuresCols", "earlyStoppingRounds", "validationTol")
        return None if is_left and self.hasParam(name) and not self.isSet(name) else self._optional(name)

    def _settings(self) -> Settings:
        values: dict[str, Any] = {
            name: self._explicit(param) for param, name in _SETTING_OF_PARAM.items() if self.hasParam(param)
        }
        initial = self._optional("initialModel")
        values["initial"] = getattr(initial, "booster", initial)
        values["uses_entropy"] = self.getImpurity() == "entropy"
        return Settings(self._method, **{name: value for name, value in values.items() if value is not None})

    def _options(self) -> Options:
        ports = [int(port) for port in (self.getPortRange() or "").split("-") if port]
        return Options(
            engine=self.getEngine(),
            workers=self.getNumWorkers(),
            ports=range(ports[0], ports[1] + 1) if ports else None,
            timeout=self.getNetworkTimeout(),
            memory_mb=self.getMaxMemoryInMB(),
            checkpoint_dir=self.getCheckpointDir(),
            checkpoint_interval=self.getCheckpointInterval(),
        )

    def _roles(self, frame: DataFrame) -> Roles:
        listed = self._explicit("featuresCols")
        roles = Roles(
            features=self.getOrDefault("featuresCol") if listed is None else tuple(listed),
            categorical=tuple(self._explicit("categoricalCols") or ()),
            label=self.getOrDefault("labelCol"),
            weight=self.getWeightCol(),
            offset=self._optional("offsetCol"),
            validation=self._optional("validationIndicatorCol"),
            has_classes=self.hasParam("probabilityCol"),
            numbers_copies=self._settings().is_sampled,
        )
        if (initial := self._settings().initial) is None:
            return roles
        # What was categorical stays so, wherever it is now.
        given = columns.schema_of(frame, roles)
        places = match(initial.schema, given, "the data for initialModel").places
        kept = (places[feature] for feature in initial.schema.categorical)
        names = (given.name(place) if given.names else str(place) for place in kept)
        return replace(roles, categorical=(*roles.categorical, *names))

    def _check(self, frame: DataFrame) -> None:
        """All that can be refused before a job starts."""
        columns.check_frame(frame)
        settings, roles = self._settings(), self._roles(frame)
        if frame.isStreaming:
            raise InputError("fit needs a batch DataFrame; only transform works on a stream")
        if self.isSet("featuresCols") and self.getOrDefault("featuresCol") != "features":
            raise InputError("set either featuresCol or featuresCols, not both")
        if settings.loss == CUSTOM:
            raise InputError("lossType was a Loss of your own, whose code is not saved; set it again")
        metrics = CLASS_METRICS if roles.has_classes else REGRESSION_METRICS
        if settings.metric not in metrics:
            raise InputError(f"evalMetric must be one of {', '.join(metrics)} here, not {settings.metric!r}")
        if settings.patience and not roles.validation:
            raise InputError("earlyStoppingRounds needs validationIndicatorCol")
        for param, loss, usual in _LOSS_PARAMS:
            if (
                self._optional(param) not in (None, usual)
                and settings.loss != loss
                and not self.isSet("lossType")
            ):
                raise InputError(f"{param} is for the {loss} loss; set lossType={loss!r} too")
        if settings.uses_entropy and (self._method == BOOSTING or not roles.has_classes):
            raise InputError(
                "impurity 'entropy' is for AdaBoost and classifying forests; these trees go by variance"
            )
        if self.getEngine() == RESIDENT and (reason := resident.obstacle(frame.sparkSession)):
            raise resident.refusal(reason)
        taken = {name.lower() for name in frame.columns}
        for param in ("predictionCol", "probabilityCol", "rawPredictionCol"):
            if (name := self._optional(param)) and name.lower() in taken:
                raise InputError(f"output column {name!r} already exists; drop it, or set {param}")
        schema = columns.schema_of(frame, roles)
        if schema.width:
            for name in settings.monotone:
                schema.index(name, "monotoneConstraints")
            for name in (name for group in settings.interactions for name in group):
                schema.index(name, "interactionConstraints")

    def _train(self, frame: DataFrame, read: Callable[[], Dataset]) -> Fitted:
        settings, started = self._settings(), time.perf_counter()
        dataset = read()
        seconds = {"read": time.perf_counter() - started}
        with closing(ProgressDisplay(settings.metric, shows_loss=self._method != FOREST)) as display:
            booster, chosen, progress, engine, later = train(dataset, settings, self._options(), display)
        summary = TrainingSummary(
            engine, progress.objective, progress.validation, progress.best_round, seconds | later
        )
        label_type = columns.find(frame, self.getOrDefault("labelCol"), "label").dataType.simpleString()
        model = self._model_type()(booster, summary, label_type)
        self._copyValues(model._resetUid(self.uid))
        model._setDefault(maxDepth=chosen.max_depth)
        if chosen.max_leaves:
            model._setDefault(maxLeaves=chosen.max_leaves)
        if model.hasParam("stepSize"):
            model._setDefault(stepSize=booster.step_size)
        if model.hasParam("initialModel"):
            model._set(initialModel=None)
        return model._trained_on(frame)


class _Grid(Iterator[tuple[int, Any]]):
    """Hands out fitted models to any number of threads. An input goes after the last fit that uses it."""

    def __init__(self, frame: DataFrame, estimators: list[Any]) -> None:
        for estimator in estimators:
            estimator._check(frame)
        self._frame = frame
        self._waiting = [(index, own, own._roles(frame)) for index, own in enumerate(estimators)]
        self._users: Counter[Roles] = Counter()
        self._datasets: dict[Roles, Dataset] = {}
        self._lock, self._reading = threading.Lock(), threading.Lock()
        weakref.finalize(self, _close_all, self._datasets).atexit = False  # if the caller stops early

    def __next__(self) -> tuple[int, Any]:
        with self._lock:
            if not self._waiting:
                raise StopIteration
            index, estimator, roles = self._waiting.pop(0)
            self._users[roles] += 1
        model = None
        try:
            model = estimator._train(self._frame, lambda: self._dataset(roles, estimator))
            return index, model
        finally:
            with self._lock:
                self._users[roles] -= 1
                is_wanted = model is not None and any(other == roles for *_, other in self._waiting)
                if not is_wanted and not self._users[roles] and roles in self._datasets:
                    self._datasets.pop(roles).close()

    def _dataset(self, roles: Roles, estimator: TreeEstimator) -> Dataset:
        with self._reading:
            if roles not in self._datasets:
                described = columns.for_training(self._frame, roles)
                with compiling_ahead(self._frame.sparkSession):
                    self._datasets[roles] = Dataset(*described, estimator.getMaxBins(), estimator._options())
            return self._datasets[roles]


def _close_all(datasets: dict[Roles, Dataset]) -> None:
    for dataset in datasets.values():
        dataset.close()
