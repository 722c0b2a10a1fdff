"""The Params and their getters, which estimators and models share. docs/params.md describes them."""

import difflib
from typing import Any, Self, TypeVar

from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasWeightCol

from sparkgb.core import defaults
from sparkgb.core.binning import MAX_BINS
from sparkgb.core.booster import Booster
from sparkgb.core.rules import MAX_DEPTH
from sparkgb.engines.options import ENGINES
from sparkgb.ml import checks
from sparkgb.ml.checks import param

Value = TypeVar("Value")


class CheckedParams(Params):
    def _set(self, **values: Any) -> Self:
        """None unsets a Param, and a misspelt one is an error."""
        for name, value in values.items():
            if not self.hasParam(name):
                known = {known.name.lower(): known.name for known in self.params}
                close = difflib.get_close_matches(name.lower(), known, n=1)
                hint = f"; did you mean {known[close[0]]!r}?" if close else ""
                raise TypeError(f"{type(self).__name__} has no Param {name!r}{hint}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                super()._set(**{name: value})
        return self

    def getOrDefault(self, param: Any) -> Any:
        param = self._resolveParam(param)
        value = super().getOrDefault(param) if self.isDefined(param) else self._implied(param.name)
        return value.loss if isinstance(value, checks.OwnLoss) else value

    def _implied(self, name: str) -> Any:
        """The value in force of an unset Param that has no entry in the default map."""
        raise KeyError(name)

    def _optional(self, which: Param[Value] | str) -> Value | None:
        """None if the Param has no value, or if this kind of estimator lacks it."""
        name = which if isinstance(which, str) else which.name
        try:
            return self.getOrDefault(name) if self.hasParam(name) else None
        except KeyError:
            return None

    def _saved_params(self) -> dict[str, dict[str, Any]]:
        """As JSON values, under Spark ML's keys."""
        return {
            "paramMap": {param.name: _plain(value) for param, value in self._paramMap.items()},
            "defaultParamMap": {param.name: value for param, value in self._defaultParamMap.items()},
        }

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        if "initialModel" in values:
            values = values | {"initialModel": Booster.from_json(values["initialModel"])}
        # Format version 1 gave validationTol a default that never counted.
        known = [name for name in usual if self.hasParam(name) and name != "validationTol"]
        self._setDefault(**{name: usual[name] for name in known})
        return self._set(**values)


def _plain(value: Any) -> Any:
    value = getattr(value, "booster", value)
    return value.to_json() if isinstance(value, Booster) else value


class TreeParams(CheckedParams, HasWeightCol):
    """Of every estimator."""

    supportedFeatureSubsetStrategies = ["auto", "all", "onethird", "sqrt", "log2"]
    supportedImpurities = ["variance"]

    featuresCols = param(
        "featuresCols",
        "plain columns to use in place of featuresCol: numeric, decimal, boolean, date, timestamp, or "
        "string as categories",
        checks.names,
    )
    categoricalCols = param(
        "categoricalCols", "numeric columns, or slots of the vector, to treat as categories", checks.names
    )
    weightCol = param("weightCol", "row weights, which multiply each row's loss", checks.text)
    leafCol = param("leafCol", "output column: the leaf that the row reaches in each tree", checks.text)
    contributionsCol = param(
        "contributionsCol", "output column: SHAP values in units of F, with the bias last", checks.text
    )
    maxDepth = param(
        "maxDepth",
        "the most splits from the root to a leaf; chosen if unset; with maxLeaves, 0 is no limit",
        checks.whole(0, MAX_DEPTH),
    )
    maxLeaves = param(
        "maxLeaves", "the most leaves in a tree, which is then grown best split first", checks.whole(2, 2**20)
    )
    maxBins = param("maxBins", "the most bins for a numeric feature", checks.whole(2, MAX_BINS))
    minInstancesPerNode = param("minInstancesPerNode", "the fewest rows in a leaf", checks.whole(1))
    minWeightFractionPerNode = param(
        "minWeightFractionPerNode", "the least share of all weight in a leaf", checks.real(0, 0.5)
    )
    minInfoGain = param("minInfoGain", "the fall in impurity that a split must exceed", checks.real(0))
    subsamplingRate = param(
        "subsamplingRate", "the share of the rows that each round uses", checks.real(0, 1, "(]")
    )
    featureSubsetStrategy = param(
        "featureSubsetStrategy",
        "features tried at each node: auto, all, onethird, sqrt, log2, a fraction or a count",
        checks.subset_strategy,
    )
    seed = param("seed", "for subsamplingRate and featureSubsetStrategy", checks.whole(-(2**63), 2**63 - 1))
    impurity = param(
        "impurity",
        "gini or entropy for AdaBoost and classifying forests; all other splits go by variance",
        checks.one_of("variance", "gini", "entropy"),
    )
    cacheNodeIds = param("cacheNodeIds", "without effect", checks.flag)
    engine = param(
        "engine", "auto, resident or dataframe; it never changes the model", checks.one_of(*ENGINES)
    )
    numWorkers = param(
        "numWorkers",
        "the tasks that hold the rows; one a slot if unset, or fewer for small data",
        checks.whole(1),
    )
    maxMemoryInMB = param(
        "maxMemoryInMB", "memory for histograms in each process; it never changes the model", checks.whole(0)
    )
    portRange = param(
        "portRange",
        "the ports that the resident engine may listen on, such as 40000-40099",
        checks.port_range,
    )
    networkTimeout = param(
        "networkTimeout", "seconds of silence after which a worker counts as lost", checks.real(1, 6000)
    )
    checkpointDir = param(
        "checkpointDir", "a folder from which the same fit resumes after the driver has died", checks.path
    )
    checkpointInterval = param(
        "checkpointInterval", "rounds between checkpoints, or -1 for none", checks.whole(-1)
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            leafCol="",
            contributionsCol="",
            maxBins=255,
            minInstancesPerNode=1,
            minWeightFractionPerNode=0.0,
            minInfoGain=0.0,
            subsamplingRate=1.0,
            featureSubsetStrategy="auto",
            seed=0,
            impurity="variance",
            cacheNodeIds=False,
            engine="auto",
            maxMemoryInMB=256,
            networkTimeout=30.0,
            checkpointInterval=10,
        )

    def getFeaturesCols(self) -> list[str] | None:
        return self._optional(self.featuresCols)

    def getCategoricalCols(self) -> list[str] | None:
        return self._optional(self.categoricalCols)

    def getWeightCol(self) -> str | None:  # type: ignore[override]
        return self._optional(self.weightCol)

    def getLeafCol(self) -> str:
        return self.getOrDefault(self.leafCol)

    def getContributionsCol(self) -> str:
        return self.getOrDefault(self.contributionsCol)

    def getMaxDepth(self) -> int | None:
        return self._optional(self.maxDepth)

    def getMaxLeaves(self) -> int | None:
        return self._optional(self.maxLeaves)

    def getMaxBins(self) -> int:
        return self.getOrDefault(self.maxBins)

    def getMinInstancesPerNode(self) -> int:
        return self.getOrDefault(self.minInstancesPerNode)

    def getMinWeightFractionPerNode(self) -> float:
        return self.getOrDefault(self.minWeightFractionPerNode)

    def getMinInfoGain(self) -> float:
        return self.getOrDefault(self.minInfoGain)

    def getSubsamplingRate(self) -> float:
        return self.getOrDefault(self.subsamplingRate)

    def getFeatureSubsetStrategy(self) -> str:
        return self.getOrDefault(self.featureSubsetStrategy)

    def getSeed(self) -> int:
        return self.getOrDefault(self.seed)

    def getImpurity(self) -> str:
        return self.getOrDefault(self.impurity)

    def getCacheNodeIds(self) -> bool:
        return self.getOrDefault(self.cacheNodeIds)

    def getEngine(self) -> str:
        return self.getOrDefault(self.engine)

    def getNumWorkers(self) -> int | None:
        return self._optional(self.numWorkers)

    def getMaxMemoryInMB(self) -> int:
        return self.getOrDefault(self.maxMemoryInMB)

    def getPortRange(self) -> str | None:
        return self._optional(self.portRange)

    def getNetworkTimeout(self) -> float:
        return self.getOrDefault(self.networkTimeout)

    def getCheckpointDir(self) -> str | None:
        return self._optional(self.checkpointDir)

    def getCheckpointInterval(self) -> int:
        return self.getOrDefault(self.checkpointInterval)


class ClassParams(CheckedParams):
    """Of classifiers."""

    thresholds = param(
        "thresholds",
        "one for each class: the class with the greatest probability / threshold is predicted",
        checks.thresholds,
    )
    predictedLabelCol = param(
        "predictedLabelCol", "output column: the predicted class in the label's own type", checks.text
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(predictedLabelCol="")

    def getPredictedLabelCol(self) -> str:
        return self.getOrDefault(self.predictedLabelCol)


class RoundParams(CheckedParams):
    """Of gradient boosting and AdaBoost."""

    maxIter = param("maxIter", "the number of rounds", checks.whole(0))
    stepSize = param(
        "stepSize", "shrinkage; chosen from the data and maxIter if unset", checks.real(0, 1, "(]")
    )
    validationIndicatorCol = param(
        "validationIndicatorCol",
        "a boolean column that is true for the rows held out for early stopping",
        checks.text,
    )
    earlyStoppingRounds = param(
        "earlyStoppingRounds", "stop after this many rounds without a better evalMetric", checks.whole(1)
    )
    evalMetric = param(
        "evalMetric",
        "loss; rmse or mae for regression; error or auc for classes",
        checks.one_of("loss", "rmse", "mae", "error", "auc"),
    )
    validationTol = param(
        "validationTol",
        "evalMetric must improve by this share of itself to count as better",
        checks.real(0),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(maxIter=100, evalMetric="loss")

    def _implied(self, name: str) -> Any:
        if name == "earlyStoppingRounds" and self.getValidationIndicatorCol():
            return defaults.patience(None, self.getValidationTol())
        return 0.0 if name == "validationTol" else super()._implied(name)

    def getMaxIter(self) -> int:
        return self.getOrDefault(self.maxIter)

    def getStepSize(self) -> float | None:
        return self._optional(self.stepSize)

    def getValidationIndicatorCol(self) -> str | None:
        return self._optional(self.validationIndicatorCol)

    def getEarlyStoppingRounds(self) -> int | None:
        return self._optional(self.earlyStoppingRounds)

    def getEvalMetric(self) -> str:
        return self.getOrDefault(self.evalMetric)

    def getValidationTol(self) -> float:
        return self.getOrDefault(self.validationTol)


class GradientParams(RoundParams):
    """Of gradient boosting."""

    stepRule = param(
        "stepRule",
        "newton (the best step for each leaf) or lineSearch (one step for the tree)",
        checks.one_of("newton", "lineSearch"),
    )
    regLambda = param("regLambda", "L2 penalty on leaf values; chosen from the data if unset", checks.real(0))
    splitShrinkage = param(
        "splitShrinkage",
        "a split keeps half its effect if it gains this many times what chance gives; "
        "15 for Newton leaves unless regLambda is set, and else 0",
        checks.real(0),
    )
    regAlpha = param("regAlpha", "L1 penalty on leaf values", checks.real(0))
    minChildWeight = param(
        "minChildWeight",
        "the least sum of weight x second derivative in a leaf; chosen from the data if unset",
        checks.real(0),
    )
    offsetCol = param(
        "offsetCol", "a term added to F in fit and transform, such as the log of an exposure", checks.text
    )
    monotoneConstraints = param(
        "monotoneConstraints", "features that F must rise (1) or fall (-1) with", checks.directions
    )
    interactionConstraints = param(
        "interactionConstraints", "the groups of features that may share a path in a tree", checks.groups
    )
    initialModel = param("initialModel", "a model, or its Booster, to add maxIter rounds to", checks.model)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(stepRule="newton", regAlpha=0.0)

    def getStepRule(self) -> str:
        return self.getOrDefault(self.stepRule)

    def getRegLambda(self) -> float | None:
        return self._optional(self.regLambda)

    def getSplitShrinkage(self) -> float | None:
        return self._optional(self.splitShrinkage)

    def getRegAlpha(self) -> float:
        return self.getOrDefault(self.regAlpha)

    def getMinChildWeight(self) -> float | None:
        return self._optional(self.minChildWeight)

    def getOffsetCol(self) -> str | None:
        return self._optional(self.offsetCol)

    def getMonotoneConstraints(self) -> dict[str, int] | None:
        return self._optional(self.monotoneConstraints)

    def getInteractionConstraints(self) -> list[list[str]] | None:
        return self._optional(self.interactionConstraints)

    def getInitialModel(self) -> Any:
        return self._optional(self.initialModel)


class RegressionLossParams(CheckedParams):
    """Of the losses that have a number of their own."""

    quantile = param("quantile", "the quantile that the quantile loss predicts", checks.real(0, 1, "()"))
    variancePower = param("variancePower", "of the tweedie loss", checks.real(1, 2, "()"))
    huberDelta = param(
        "huberDelta",
        "where the huber loss turns linear; from the labels' spread if unset",
        checks.real(0, ends="()"),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(quantile=0.5, variancePower=1.5)

    def getQuantile(self) -> float:
        return self.getOrDefault(self.quantile)

    def getVariancePower(self) -> float:
        return self.getOrDefault(self.variancePower)

    def getHuberDelta(self) -> float | None:
        return self._optional(self.huberDelta)


class ForestParams(CheckedParams):
    """Of forests."""

    numTrees = param("numTrees", "the number of trees", checks.whole(1))
    bootstrap = param("bootstrap", "whether each tree's rows are drawn with replacement", checks.flag)
    pruneTree = param("pruneTree", "without effect", checks.flag)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(numTrees=20, bootstrap=True, pruneTree=True)

    def getBootstrap(self) -> bool:
        return self.getOrDefault(self.bootstrap)

    def getPruneTree(self) -> bool:
        return self.getOrDefault(self.pruneTree)
