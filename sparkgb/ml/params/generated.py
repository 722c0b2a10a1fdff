"""The Params' keywords, getters and setters. Do not edit: `make params` writes this file."""

# mypy: disable-error-code="override"

from typing import Any, Self, TypedDict

from sparkgb.core.boost.losses.loss import Loss
from sparkgb.ml.params import declarations


class TreeKeywords(TypedDict, total=False):
    featuresCol: str | None
    featuresCols: list[str] | None
    categoricalCols: list[str] | None
    labelCol: str | None
    weightCol: str | None
    predictionCol: str | None
    leafCol: str | None
    contributionsCol: str | None
    reasonsCol: str | None
    numReasons: int | None
    maxDepth: int | None
    maxLeaves: int | None
    maxBins: int | None
    minInstancesPerNode: int | None
    minWeightFractionPerNode: float | None
    minInfoGain: float | None
    subsamplingRate: float | None
    sampledSearch: bool | None
    featureSubsetStrategy: str | None
    treeFeatureSubsetStrategy: str | None
    seed: int | None
    impurity: str | None
    cacheNodeIds: bool | None
    engine: str | None
    numWorkers: int | None
    maxMemoryInMB: int | None
    portRange: str | None
    networkTimeout: float | None
    checkpointDir: str | None
    checkpointInterval: int | None


class TreeModelParams(declarations.TreeParams):
    def getFeaturesCol(self) -> str:
        return self._optional("featuresCol")

    def getFeaturesCols(self) -> list[str] | None:
        return self._optional("featuresCols")

    def setFeaturesCols(self, value: list[str] | None) -> Self:
        return self._set(featuresCols=value)

    def getCategoricalCols(self) -> list[str] | None:
        return self._optional("categoricalCols")

    def getLabelCol(self) -> str:
        return self._optional("labelCol")

    def getWeightCol(self) -> str | None:
        return self._optional("weightCol")

    def getPredictionCol(self) -> str:
        return self._optional("predictionCol")

    def getLeafCol(self) -> str:
        return self._optional("leafCol")

    def setLeafCol(self, value: str | None) -> Self:
        return self._set(leafCol=value)

    def getContributionsCol(self) -> str:
        return self._optional("contributionsCol")

    def setContributionsCol(self, value: str | None) -> Self:
        return self._set(contributionsCol=value)

    def getReasonsCol(self) -> str:
        return self._optional("reasonsCol")

    def setReasonsCol(self, value: str | None) -> Self:
        return self._set(reasonsCol=value)

    def getNumReasons(self) -> int:
        return self._optional("numReasons")

    def setNumReasons(self, value: int | None) -> Self:
        return self._set(numReasons=value)

    def getMaxDepth(self) -> int | None:
        return self._optional("maxDepth")

    def getMaxLeaves(self) -> int | None:
        return self._optional("maxLeaves")

    def getMaxBins(self) -> int:
        return self._optional("maxBins")

    def getMinInstancesPerNode(self) -> int:
        return self._optional("minInstancesPerNode")

    def getMinWeightFractionPerNode(self) -> float:
        return self._optional("minWeightFractionPerNode")

    def getMinInfoGain(self) -> float:
        return self._optional("minInfoGain")

    def getSubsamplingRate(self) -> float:
        return self._optional("subsamplingRate")

    def getSampledSearch(self) -> bool:
        return self._optional("sampledSearch")

    def getFeatureSubsetStrategy(self) -> str:
        return self._optional("featureSubsetStrategy")

    def getTreeFeatureSubsetStrategy(self) -> str:
        return self._optional("treeFeatureSubsetStrategy")

    def getSeed(self) -> int:
        return self._optional("seed")

    def getImpurity(self) -> str:
        return self._optional("impurity")

    def getCacheNodeIds(self) -> bool:
        return self._optional("cacheNodeIds")

    def getEngine(self) -> str:
        return self._optional("engine")

    def getNumWorkers(self) -> int | None:
        return self._optional("numWorkers")

    def getMaxMemoryInMB(self) -> int:
        return self._optional("maxMemoryInMB")

    def getPortRange(self) -> str | None:
        return self._optional("portRange")

    def getNetworkTimeout(self) -> float:
        return self._optional("networkTimeout")

    def getCheckpointDir(self) -> str | None:
        return self._optional("checkpointDir")

    def getCheckpointInterval(self) -> int:
        return self._optional("checkpointInterval")


class TreeEstimatorParams(TreeModelParams):
    def setCategoricalCols(self, value: list[str] | None) -> Self:
        return self._set(categoricalCols=value)

    def setWeightCol(self, value: str | None) -> Self:
        return self._set(weightCol=value)

    def setMaxDepth(self, value: int | None) -> Self:
        return self._set(maxDepth=value)

    def setMaxLeaves(self, value: int | None) -> Self:
        return self._set(maxLeaves=value)

    def setMaxBins(self, value: int | None) -> Self:
        return self._set(maxBins=value)

    def setMinInstancesPerNode(self, value: int | None) -> Self:
        return self._set(minInstancesPerNode=value)

    def setMinWeightFractionPerNode(self, value: float | None) -> Self:
        return self._set(minWeightFractionPerNode=value)

    def setMinInfoGain(self, value: float | None) -> Self:
        return self._set(minInfoGain=value)

    def setSubsamplingRate(self, value: float | None) -> Self:
        return self._set(subsamplingRate=value)

    def setSampledSearch(self, value: bool | None) -> Self:
        return self._set(sampledSearch=value)

    def setFeatureSubsetStrategy(self, value: str | None) -> Self:
        return self._set(featureSubsetStrategy=value)

    def setTreeFeatureSubsetStrategy(self, value: str | None) -> Self:
        return self._set(treeFeatureSubsetStrategy=value)

    def setSeed(self, value: int | None) -> Self:
        return self._set(seed=value)

    def setImpurity(self, value: str | None) -> Self:
        return self._set(impurity=value)

    def setCacheNodeIds(self, value: bool | None) -> Self:
        return self._set(cacheNodeIds=value)

    def setEngine(self, value: str | None) -> Self:
        return self._set(engine=value)

    def setNumWorkers(self, value: int | None) -> Self:
        return self._set(numWorkers=value)

    def setMaxMemoryInMB(self, value: int | None) -> Self:
        return self._set(maxMemoryInMB=value)

    def setPortRange(self, value: str | None) -> Self:
        return self._set(portRange=value)

    def setNetworkTimeout(self, value: float | None) -> Self:
        return self._set(networkTimeout=value)

    def setCheckpointDir(self, value: str | None) -> Self:
        return self._set(checkpointDir=value)

    def setCheckpointInterval(self, value: int | None) -> Self:
        return self._set(checkpointInterval=value)


class ClassKeywords(TypedDict, total=False):
    probabilityCol: str | None
    rawPredictionCol: str | None
    predictedLabelCol: str | None
    thresholds: list[float] | None
    classWeight: str | dict[Any, float] | None


class ClassModelParams(declarations.ClassParams):
    def getProbabilityCol(self) -> str:
        return self._optional("probabilityCol")

    def getRawPredictionCol(self) -> str:
        return self._optional("rawPredictionCol")

    def getPredictedLabelCol(self) -> str:
        return self._optional("predictedLabelCol")

    def setPredictedLabelCol(self, value: str | None) -> Self:
        return self._set(predictedLabelCol=value)

    def getThresholds(self) -> list[float] | None:
        return self._optional("thresholds")

    def getClassWeight(self) -> str | dict[Any, float] | None:
        return self._optional("classWeight")


class ClassEstimatorParams(ClassModelParams):
    def setClassWeight(self, value: str | dict[Any, float] | None) -> Self:
        return self._set(classWeight=value)


class RoundKeywords(TypedDict, total=False):
    maxIter: int | None
    stepSize: float | None
    validationIndicatorCol: str | None
    earlyStoppingRounds: int | None
    evalMetric: str | list[str] | None
    validationTol: float | None
    callbacks: list[Any] | None
    maxTimeInSeconds: float | None


class RoundModelParams(declarations.RoundParams):
    def getMaxIter(self) -> int:
        return self._optional("maxIter")

    def getStepSize(self) -> float | None:
        return self._optional("stepSize")

    def getValidationIndicatorCol(self) -> str | None:
        return self._optional("validationIndicatorCol")

    def getEarlyStoppingRounds(self) -> int | None:
        return self._optional("earlyStoppingRounds")

    def getEvalMetric(self) -> str | list[str]:
        return self._optional("evalMetric")

    def getValidationTol(self) -> float | None:
        return self._optional("validationTol")

    def getCallbacks(self) -> list[Any] | None:
        return self._optional("callbacks")

    def getMaxTimeInSeconds(self) -> float | None:
        return self._optional("maxTimeInSeconds")


class RoundEstimatorParams(RoundModelParams):
    def setMaxIter(self, value: int | None) -> Self:
        return self._set(maxIter=value)

    def setStepSize(self, value: float | None) -> Self:
        return self._set(stepSize=value)

    def setValidationIndicatorCol(self, value: str | None) -> Self:
        return self._set(validationIndicatorCol=value)

    def setEarlyStoppingRounds(self, value: int | None) -> Self:
        return self._set(earlyStoppingRounds=value)

    def setEvalMetric(self, value: str | list[str] | None) -> Self:
        return self._set(evalMetric=value)

    def setValidationTol(self, value: float | None) -> Self:
        return self._set(validationTol=value)

    def setCallbacks(self, value: list[Any] | None) -> Self:
        return self._set(callbacks=value)

    def setMaxTimeInSeconds(self, value: float | None) -> Self:
        return self._set(maxTimeInSeconds=value)


class GradientKeywords(TypedDict, total=False):
    stepRule: str | None
    regLambda: float | None
    regAlpha: float | None
    maxDeltaStep: float | None
    splitShrinkage: float | None
    fadingShrinkage: bool | None
    minChildWeight: float | None
    offsetCol: str | None
    monotoneConstraints: dict[str, int] | None
    interactionConstraints: list[list[str]] | None
    categoryStatistics: str | None
    autoTune: bool | None
    initialModel: Any


class GradientModelParams(declarations.GradientParams):
    def getStepRule(self) -> str:
        return self._optional("stepRule")

    def getRegLambda(self) -> float | None:
        return self._optional("regLambda")

    def getRegAlpha(self) -> float:
        return self._optional("regAlpha")

    def getMaxDeltaStep(self) -> float:
        return self._optional("maxDeltaStep")

    def getSplitShrinkage(self) -> float | None:
        return self._optional("splitShrinkage")

    def getFadingShrinkage(self) -> bool | None:
        return self._optional("fadingShrinkage")

    def getMinChildWeight(self) -> float | None:
        return self._optional("minChildWeight")

    def getOffsetCol(self) -> str | None:
        return self._optional("offsetCol")

    def setOffsetCol(self, value: str | None) -> Self:
        return self._set(offsetCol=value)

    def getMonotoneConstraints(self) -> dict[str, int] | None:
        return self._optional("monotoneConstraints")

    def getInteractionConstraints(self) -> list[list[str]] | None:
        return self._optional("interactionConstraints")

    def getCategoryStatistics(self) -> str:
        return self._optional("categoryStatistics")

    def getAutoTune(self) -> bool:
        return self._optional("autoTune")

    def getInitialModel(self) -> Any:
        return self._optional("initialModel")


class GradientEstimatorParams(GradientModelParams):
    def setStepRule(self, value: str | None) -> Self:
        return self._set(stepRule=value)

    def setRegLambda(self, value: float | None) -> Self:
        return self._set(regLambda=value)

    def setRegAlpha(self, value: float | None) -> Self:
        return self._set(regAlpha=value)

    def setMaxDeltaStep(self, value: float | None) -> Self:
        return self._set(maxDeltaStep=value)

    def setSplitShrinkage(self, value: float | None) -> Self:
        return self._set(splitShrinkage=value)

    def setFadingShrinkage(self, value: bool | None) -> Self:
        return self._set(fadingShrinkage=value)

    def setMinChildWeight(self, value: float | None) -> Self:
        return self._set(minChildWeight=value)

    def setMonotoneConstraints(self, value: dict[str, int] | None) -> Self:
        return self._set(monotoneConstraints=value)

    def setInteractionConstraints(self, value: list[list[str]] | None) -> Self:
        return self._set(interactionConstraints=value)

    def setCategoryStatistics(self, value: str | None) -> Self:
        return self._set(categoryStatistics=value)

    def setAutoTune(self, value: bool | None) -> Self:
        return self._set(autoTune=value)

    def setInitialModel(self, value: Any) -> Self:
        return self._set(initialModel=value)


class RegressorLossKeywords(TypedDict, total=False):
    lossType: str | Loss | None
    quantileProbabilities: list[float] | None
    quantilesCol: str | None
    huberDelta: float | None
    quantile: float | None
    variancePower: float | None


class RegressorLossModelParams(declarations.RegressorLossParams):
    huberDelta = declarations.of_a_loss("huberDelta")
    quantile = declarations.of_a_loss("quantile")
    variancePower = declarations.of_a_loss("variancePower")

    def getLossType(self) -> str | Loss:
        return self._optional("lossType")

    def getQuantileProbabilities(self) -> list[float] | None:
        return self._optional("quantileProbabilities")

    def getQuantilesCol(self) -> str:
        return self._optional("quantilesCol")

    def setQuantilesCol(self, value: str | None) -> Self:
        return self._set(quantilesCol=value)

    def getHuberDelta(self) -> float | None:
        return self._optional("huberDelta")

    def getQuantile(self) -> float:
        return self._optional("quantile")

    def getVariancePower(self) -> float:
        return self._optional("variancePower")


class RegressorLossEstimatorParams(RegressorLossModelParams):
    def setLossType(self, value: str | Loss | None) -> Self:
        return self._set(lossType=value)

    def setQuantileProbabilities(self, value: list[float] | None) -> Self:
        return self._set(quantileProbabilities=value)

    def setHuberDelta(self, value: float | None) -> Self:
        return self._set(huberDelta=value)

    def setQuantile(self, value: float | None) -> Self:
        return self._set(quantile=value)

    def setVariancePower(self, value: float | None) -> Self:
        return self._set(variancePower=value)


class ClassifierLossKeywords(TypedDict, total=False):
    lossType: str | Loss | None


class ClassifierLossModelParams(declarations.ClassifierLossParams):
    def getLossType(self) -> str | Loss:
        return self._optional("lossType")


class ClassifierLossEstimatorParams(ClassifierLossModelParams):
    def setLossType(self, value: str | Loss | None) -> Self:
        return self._set(lossType=value)


class RankerKeywords(TypedDict, total=False):
    lossType: str | None
    groupCol: str | None
    truncationLevel: int | None


class RankerModelParams(declarations.RankerParams):
    def getLossType(self) -> str:
        return self._optional("lossType")

    def getGroupCol(self) -> str | None:
        return self._optional("groupCol")

    def getTruncationLevel(self) -> int:
        return self._optional("truncationLevel")


class RankerEstimatorParams(RankerModelParams):
    def setLossType(self, value: str | None) -> Self:
        return self._set(lossType=value)

    def setGroupCol(self, value: str | None) -> Self:
        return self._set(groupCol=value)

    def setTruncationLevel(self, value: int | None) -> Self:
        return self._set(truncationLevel=value)


class SurvivalKeywords(TypedDict, total=False):
    lossType: str | None
    censorCol: str | None
    quantileProbabilities: list[float] | None
    quantilesCol: str | None
    survivalTimes: list[float] | None
    survivalCol: str | None
    distributionScale: float | None


class SurvivalModelParams(declarations.SurvivalParams):
    distributionScale = declarations.of_a_loss("distributionScale")

    def getLossType(self) -> str:
        return self._optional("lossType")

    def getCensorCol(self) -> str:
        return self._optional("censorCol")

    def getQuantileProbabilities(self) -> list[float]:
        return self._optional("quantileProbabilities")

    def setQuantileProbabilities(self, value: list[float] | None) -> Self:
        return self._set(quantileProbabilities=value)

    def getQuantilesCol(self) -> str:
        return self._optional("quantilesCol")

    def setQuantilesCol(self, value: str | None) -> Self:
        return self._set(quantilesCol=value)

    def getSurvivalTimes(self) -> list[float] | None:
        return self._optional("survivalTimes")

    def setSurvivalTimes(self, value: list[float] | None) -> Self:
        return self._set(survivalTimes=value)

    def getSurvivalCol(self) -> str:
        return self._optional("survivalCol")

    def setSurvivalCol(self, value: str | None) -> Self:
        return self._set(survivalCol=value)

    def getDistributionScale(self) -> float | None:
        return self._optional("distributionScale")


class SurvivalEstimatorParams(SurvivalModelParams):
    def setLossType(self, value: str | None) -> Self:
        return self._set(lossType=value)

    def setCensorCol(self, value: str | None) -> Self:
        return self._set(censorCol=value)

    def setDistributionScale(self, value: float | None) -> Self:
        return self._set(distributionScale=value)


class EvaluatorKeywords(TypedDict, total=False):
    predictionCol: str | None
    labelCol: str | None
    weightCol: str | None


class EvaluatorAccessors(declarations.EvaluatorParams):
    def getPredictionCol(self) -> str:
        return self._optional("predictionCol")

    def getLabelCol(self) -> str:
        return self._optional("labelCol")

    def getWeightCol(self) -> str | None:
        return self._optional("weightCol")

    def setPredictionCol(self, value: str | None) -> Self:
        return self._set(predictionCol=value)

    def setLabelCol(self, value: str | None) -> Self:
        return self._set(labelCol=value)

    def setWeightCol(self, value: str | None) -> Self:
        return self._set(weightCol=value)


class RankingEvaluatorKeywords(TypedDict, total=False):
    groupCol: str | None
    metricName: str | None
    k: int | None


class RankingEvaluatorAccessors(declarations.RankingEvaluatorParams):
    def getGroupCol(self) -> str | None:
        return self._optional("groupCol")

    def getMetricName(self) -> str:
        return self._optional("metricName")

    def getK(self) -> int:
        return self._optional("k")

    def setGroupCol(self, value: str | None) -> Self:
        return self._set(groupCol=value)

    def setMetricName(self, value: str | None) -> Self:
        return self._set(metricName=value)

    def setK(self, value: int | None) -> Self:
        return self._set(k=value)


class SurvivalEvaluatorKeywords(TypedDict, total=False):
    censorCol: str | None


class SurvivalEvaluatorAccessors(declarations.SurvivalEvaluatorParams):
    def getCensorCol(self) -> str:
        return self._optional("censorCol")

    def setCensorCol(self, value: str | None) -> Self:
        return self._set(censorCol=value)


class ForestKeywords(TypedDict, total=False):
    numTrees: int | None
    bootstrap: bool | None
    pruneTree: bool | None


class ForestModelParams(declarations.ForestParams):
    def getBootstrap(self) -> bool:
        return self._optional("bootstrap")

    def getPruneTree(self) -> bool:
        return self._optional("pruneTree")


class ForestEstimatorParams(ForestModelParams):
    def getNumTrees(self) -> int:
        return self._optional("numTrees")

    def setNumTrees(self, value: int | None) -> Self:
        return self._set(numTrees=value)

    def setBootstrap(self, value: bool | None) -> Self:
        return self._set(bootstrap=value)

    def setPruneTree(self, value: bool | None) -> Self:
        return self._set(pruneTree=value)
