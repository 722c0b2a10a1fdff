"""Every Param, declared once. docs/params.md describes them at more length.

After a change here, `make params` writes their keywords, getters and setters into generated.py.
"""

from typing import Any

from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasThresholds,
    HasWeightCol,
)

from sparkgb.core.binned.layout import MAX_BINS
from sparkgb.core.boost import defaults
from sparkgb.core.boost.losses.classification import TWO_CLASS_LOSSES
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.losses.registry import LOSS_PARAMS
from sparkgb.core.boost.losses.regression import REGRESSION_LOSSES
from sparkgb.core.boost.metrics.registry import METRICS
from sparkgb.core.boost.ranking.lambdamart import MOST_TRUNCATION, LambdaRank
from sparkgb.core.boost.settings import LINE_SEARCH, NEWTON, STATISTICS
from sparkgb.core.boost.survival.aft import SURVIVAL_LOSSES
from sparkgb.core.model.trees import MAX_DEPTH
from sparkgb.engines.options import ENGINES
from sparkgb.ml.params import checks
from sparkgb.ml.params.base import FROM_BOOSTER, FROM_PARAMS, CheckedParams, Declared


class TreeParams(CheckedParams, HasLabelCol, HasFeaturesCol, HasPredictionCol, HasWeightCol):
    """Of every estimator."""

    supportedFeatureSubsetStrategies = ["auto", "all", "onethird", "sqrt", "log2"]
    supportedImpurities = ["variance"]

    featuresCol = Declared(
        "a vector or array column of features", checks.text, "features", inherited=FROM_PARAMS, on_models=True
    )
    featuresCols = Declared(
        "plain columns to use in place of featuresCol: numeric, decimal, boolean, date, timestamp, or "
        "string as categories",
        checks.names,
        inherited=FROM_PARAMS,
        on_models=True,
    )
    categoricalCols = Declared(
        "numeric columns, or slots of the vector, to treat as categories",
        checks.names,
        inherited=FROM_BOOSTER,
    )
    labelCol = Declared("the column to predict", checks.text, "label", inherited=FROM_PARAMS)
    weightCol = Declared("row weights, which multiply each row's loss", checks.text, inherited=FROM_PARAMS)
    predictionCol = Declared("output column: the prediction", checks.text, "prediction", on_models=True)
    leafCol = Declared(
        "output column: the leaf that the row reaches in each tree", checks.text, "", on_models=True
    )
    contributionsCol = Declared(
        "output column: SHAP values in units of the raw score, with the bias last",
        checks.text,
        "",
        on_models=True,
    )
    reasonsCol = Declared(
        "output column: the row's largest SHAP values, each with its feature's name and value",
        checks.text,
        "",
        on_models=True,
    )
    numReasons = Declared("the most entries in reasonsCol", checks.whole(1), 3, on_models=True)
    maxDepth = Declared(
        "the most splits from the root to a leaf; chosen if unset; with maxLeaves, 0 is no limit",
        checks.whole(0, MAX_DEPTH),
        setting="max_depth",
        inherited=FROM_PARAMS,
    )
    maxLeaves = Declared(
        "the most leaves in a tree, which is then grown best split first",
        checks.whole(2, 2**20),
        setting="max_leaves",
        inherited=FROM_PARAMS,
    )
    maxBins = Declared(
        "the most bins for a numeric feature",
        checks.whole(2, MAX_BINS),
        setting="max_bins",
        inherited=FROM_PARAMS,
    )
    minInstancesPerNode = Declared(
        "the fewest rows in a leaf", checks.whole(1), setting="min_rows", inherited=FROM_PARAMS
    )
    minWeightFractionPerNode = Declared(
        "the least share of all weight in a leaf",
        checks.real(0, 0.5),
        setting="min_weight_fraction",
        inherited=FROM_PARAMS,
    )
    minInfoGain = Declared(
        "the fall in impurity that a split must exceed",
        checks.real(0),
        setting="min_gain",
        inherited=FROM_PARAMS,
    )
    subsamplingRate = Declared(
        "the share of the rows that each round uses",
        checks.real(0, 1, "(]"),
        setting="sample_rate",
        inherited=FROM_PARAMS,
    )
    sampledSearch = Declared(
        "whether to search a large table's splits on a sample, which is faster and a little less accurate",
        checks.flag,
        setting="samples_search",
        inherited=FROM_PARAMS,
    )
    featureSubsetStrategy = Declared(
        "features tried at each node: auto, all, onethird, sqrt, log2, a fraction or a count",
        checks.subset_strategy,
        setting="feature_subset",
        inherited=FROM_PARAMS,
    )
    treeFeatureSubsetStrategy = Declared(
        "features that a whole tree may use: all, onethird, sqrt, log2, a fraction or a count",
        checks.subset,
        setting="tree_feature_subset",
        inherited=FROM_PARAMS,
    )
    seed = Declared(
        "for the sampling of rows and of features",
        checks.whole(-(2**63), 2**63 - 1),
        setting="seed",
        inherited=FROM_PARAMS,
    )
    impurity = Declared(
        "gini or entropy for AdaBoost and classifying forests; all other splits go by variance",
        checks.one_of("variance", "gini", "entropy"),
        "variance",
    )
    cacheNodeIds = Declared("without effect", checks.flag, False)
    engine = Declared(
        "auto, resident or dataframe; it never changes the model", checks.one_of(*ENGINES), option="engine"
    )
    numWorkers = Declared(
        "the tasks that hold the rows; one a slot if unset, or fewer for small data",
        checks.whole(1),
        option="workers",
    )
    maxMemoryInMB = Declared(
        "memory for histograms in each process; it never changes the model",
        checks.whole(0),
        setting="memory_mb",
        option="memory_mb",
    )
    portRange = Declared(
        "the ports that the resident engine may listen on, such as 40000-40099",
        checks.port_range,
        option="port_range",
    )
    networkTimeout = Declared(
        "seconds of silence after which a worker counts as lost", checks.real(1, 6000), option="timeout"
    )
    checkpointDir = Declared(
        "a folder from which the same fit resumes after the driver has died",
        checks.path,
        option="checkpoint_dir",
    )
    checkpointInterval = Declared(
        "rounds between checkpoints, or -1 for none", checks.whole(-1), option="checkpoint_interval"
    )


class ClassParams(CheckedParams, HasProbabilityCol, HasThresholds, HasRawPredictionCol):
    """Of classifiers."""

    probabilityCol = Declared(
        "output column: each class's probability", checks.text, "probability", on_models=True
    )
    rawPredictionCol = Declared(
        "output column: each class's raw score", checks.text, "rawPrediction", on_models=True
    )
    predictedLabelCol = Declared(
        "output column: the predicted class in the label's own type", checks.text, "", on_models=True
    )
    thresholds = Declared(
        "one for each class: the class with the greatest probability / threshold is predicted",
        checks.thresholds,
        inherited=FROM_PARAMS,
        on_models=True,
    )
    classWeight = Declared(
        "a factor on each row's weight: 'balanced', or a dict from classes to factors",
        checks.class_weights,
        setting="class_weight",
        inherited=FROM_PARAMS,
    )


class RoundParams(CheckedParams):
    """Of gradient boosting and AdaBoost."""

    maxIter = Declared("the number of rounds", checks.whole(0), setting="rounds")
    stepSize = Declared(
        "the learning rate; if unset, GBT chooses it from the data and maxIter",
        checks.real(0, 1, "(]"),
        setting="step_size",
        inherited=FROM_BOOSTER,
    )
    validationIndicatorCol = Declared(
        "a boolean column that is true for the rows held out for early stopping",
        checks.text,
        inherited=FROM_PARAMS,
    )
    earlyStoppingRounds = Declared(
        "stop after this many rounds without a better evalMetric",
        checks.whole(1),
        setting="patience",
        inherited=FROM_PARAMS,
    )
    evalMetric = Declared[str | list[str]](
        f"what early stopping watches: {', '.join(METRICS)}; or a list, of which it watches the first",
        checks.metrics,
        "loss",
        inherited=FROM_PARAMS,
    )
    validationTol = Declared(
        "evalMetric must improve by this share of itself to count as better",
        checks.real(0),
        setting="tolerance",
        inherited=FROM_PARAMS,
    )
    callbacks = Declared(
        "functions of each round's number and metrics, called on the driver; True stops the fit",
        checks.callbacks,
        setting="callbacks",
    )
    maxTimeInSeconds = Declared(
        "the time after which a fit returns its best model so far",
        checks.real(0, ends="()"),
        setting="most_seconds",
    )

    def _implied(self, name: str) -> Any:
        if name == "earlyStoppingRounds" and self._optional("validationIndicatorCol"):
            return defaults.patience(None, self._optional("validationTol"))
        return 0.0 if name == "validationTol" else super()._implied(name)


class GradientParams(CheckedParams):
    """Of gradient boosting."""

    stepRule = Declared(
        "newton (the best step for each leaf) or lineSearch (one step for the tree)",
        checks.one_of(NEWTON, LINE_SEARCH),
        setting="step_rule",
        inherited=FROM_PARAMS,
    )
    regLambda = Declared(
        "L2 penalty on leaf values; chosen from the data if unset",
        checks.real(0),
        setting="reg_lambda",
        inherited=FROM_PARAMS,
    )
    regAlpha = Declared(
        "L1 penalty on leaf values", checks.real(0), setting="reg_alpha", inherited=FROM_PARAMS
    )
    maxDeltaStep = Declared(
        "the greatest size of a leaf's value before stepSize is applied, or 0 for no limit",
        checks.real(0),
        setting="max_step",
        inherited=FROM_PARAMS,
    )
    splitShrinkage = Declared(
        "how strongly to damp splits whose gain could come from noise; 0 turns that off. "
        "If unset, it is 15 to 30 for Newton leaves without a regLambda, and else 0",
        checks.real(0),
        setting="split_shrinkage",
        inherited=FROM_PARAMS,
    )
    fadingShrinkage = Declared(
        "whether splitShrinkage falls as the model explains more of the label; if unset, it does where "
        "splitShrinkage is unset too",
        checks.flag,
        setting="has_fading_shrinkage",
        inherited=FROM_PARAMS,
    )
    minChildWeight = Declared(
        "the least sum of weight x hessian in a leaf; chosen from the data if unset",
        checks.real(0),
        setting="min_child_weight",
        inherited=FROM_PARAMS,
    )
    offsetCol = Declared(
        "a term added to the raw score in fit and transform, such as the log of an exposure",
        checks.text,
        inherited=FROM_PARAMS,
        on_models=True,
    )
    monotoneConstraints = Declared(
        "features that the prediction must rise (1) or fall (-1) with",
        checks.directions,
        setting="monotone",
        inherited=FROM_BOOSTER,
    )
    interactionConstraints = Declared(
        "the groups of features that may share a path in a tree",
        checks.groups,
        setting="interactions",
        inherited=FROM_BOOSTER,
    )
    categoryStatistics = Declared(
        "what gets out-of-fold label means and counts where a column has many categories: "
        "pairs (such columns, and pairs of categorical ones), columns or none",
        checks.one_of(*STATISTICS),
        setting="statistics",
    )
    autoTune = Declared(
        "whether to choose the rounds and the main unset Params on held-out rows, and then fit on all",
        checks.flag,
        False,
    )
    initialModel = Declared("a model, or its Booster, to add maxIter rounds to", checks.model)


def _loss_type(names: list[str]) -> Declared[str | Loss]:
    doc = f"{', '.join(names)}, or a Loss"
    return Declared(doc, checks.loss(*names), names[0], setting="loss", inherited=FROM_PARAMS)


def of_a_loss(name: str) -> Declared[float]:
    """A Param that one of the losses declares."""
    _, doc, bounds, default = LOSS_PARAMS[name]
    inherited = FROM_BOOSTER if default is None else FROM_PARAMS
    return Declared(doc, checks.real(*bounds, "()"), default, inherited=inherited, of_loss=True)


class RegressorLossParams(CheckedParams):
    """Of GBTRegressor."""

    _losses = REGRESSION_LOSSES
    supportedLossTypes = [loss.name for loss in _losses]
    lossType = _loss_type(supportedLossTypes)
    quantileProbabilities = Declared(
        LOSS_PARAMS["quantileProbabilities"].doc,
        checks.rising_probabilities,
        inherited=FROM_PARAMS,
        of_loss=True,
    )
    quantilesCol = Declared(
        "output column: the quantiles, if quantileProbabilities is set",
        checks.text,
        "quantiles",
        on_models=True,
    )


class ClassifierLossParams(CheckedParams):
    """Of GBTClassifier."""

    _losses = TWO_CLASS_LOSSES
    supportedLossTypes = [loss.name for loss in _losses]
    lossType = _loss_type(supportedLossTypes)


class RankerParams(CheckedParams):
    """Of GBTRanker."""

    supportedLossTypes = [LambdaRank.name]
    lossType = Declared(
        LambdaRank.name,
        checks.one_of(LambdaRank.name),
        LambdaRank.name,
        setting="loss",
        inherited=FROM_PARAMS,
    )
    groupCol = Declared("the query that a row belongs to", checks.text, inherited=FROM_PARAMS)
    truncationLevel = Declared(
        LOSS_PARAMS["truncationLevel"].doc,
        checks.whole(1, MOST_TRUNCATION),
        LambdaRank.truncation,
        inherited=FROM_PARAMS,
        of_loss=True,
    )


class SurvivalParams(CheckedParams):
    """Of GBTSurvivalRegressor."""

    _losses = SURVIVAL_LOSSES
    supportedLossTypes = [loss.name for loss in _losses]
    lossType = Declared(
        f"the distribution of the time: {', '.join(supportedLossTypes)}",
        checks.one_of(*supportedLossTypes),
        supportedLossTypes[0],
        setting="loss",
        inherited=FROM_PARAMS,
    )
    censorCol = Declared(
        "1 or true where the event was seen, and 0 or false where the time is censored",
        checks.text,
        "censor",
        inherited=FROM_PARAMS,
    )
    quantileProbabilities = Declared(
        "the quantiles of the time in quantilesCol",
        checks.probabilities,
        [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99],
        on_models=True,
    )
    quantilesCol = Declared("output column: the quantiles of the time", checks.text, "", on_models=True)
    survivalTimes = Declared("the times in survivalCol", checks.times, on_models=True)
    survivalCol = Declared(
        "output column: the chance of surviving to each of survivalTimes, if that is set",
        checks.text,
        "survival",
        on_models=True,
    )


class EvaluatorParams(CheckedParams):
    """Of every evaluator."""

    predictionCol = Declared("the model's prediction", checks.text, "prediction")
    labelCol = Declared("the true value", checks.text, "label")
    weightCol = Declared("row weights", checks.text)


class RankingEvaluatorParams(CheckedParams):
    """Of RankingEvaluator."""

    groupCol = Declared("the query that a row belongs to", checks.text)
    metricName = Declared(
        "ndcgAtK or meanAveragePrecisionAtK, or a name such as ndcg@10 or map@5",
        checks.ranking_metric,
        "ndcgAtK",
    )
    k = Declared("the rows at the top of each query that count", checks.whole(1, 10**8), 10)


class SurvivalEvaluatorParams(CheckedParams):
    """Of SurvivalEvaluator."""

    censorCol = Declared("1 or true where the event was seen", checks.text, "censor")


class ForestParams(CheckedParams):
    """Of forests."""

    numTrees = Declared("the number of trees", checks.whole(1), 20, setting="rounds")
    bootstrap = Declared(
        "whether each tree's rows are drawn with replacement", checks.flag, True, setting="bootstrap"
    )
    pruneTree = Declared("without effect", checks.flag, True)
