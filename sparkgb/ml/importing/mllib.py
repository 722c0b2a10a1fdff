"""Gets the nodes of MLlib's trees out of the JVM."""

import json
import os
import uuid
from collections import defaultdict
from dataclasses import replace
from typing import Any

from pyspark.ml import classification, regression
from pyspark.sql import DataFrame, SparkSession

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.folders import tidying
from sparkgb.core.data.features import check_sizes
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.importing import mllib_nodes
from sparkgb.core.model.importing.assembly import reading, refusal
from sparkgb.core.model.importing.mllib_nodes import Records
from sparkgb.engines.spark import cluster, files
from sparkgb.engines.spark.storage import TEMP_PATH
from sparkgb.ml import columns

_BOOSTED = (classification.GBTClassificationModel, regression.GBTRegressionModel)
_SINGLE = (classification.DecisionTreeClassificationModel, regression.DecisionTreeRegressionModel)
_FORESTS = (classification.RandomForestClassificationModel, regression.RandomForestRegressionModel)
_KINDS = (*_BOOSTED, *_FORESTS, *_SINGLE)
_WANTED = "it takes MLlib's GBT, random forest and decision tree models"


def read(given: Any, dataset: DataFrame | None) -> tuple[Any, Booster]:
    """MLlib's model, which is loaded if a path is `given`, and its trees."""
    path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    model = given if path is None else _loaded(path)
    if not isinstance(model, _KINDS):
        stages = ", such as a stage of this one" * hasattr(model, "stages")
        raise refusal(f"a {type(model).__module__}.{type(model).__name__}", _WANTED + stages)
    schema, spark = _schema(model, dataset), SparkSession.active()
    if context := cluster.context_of(spark):
        records = _from_jvm(context._jvm, model)
    else:
        records = _through_a_save(spark, model) if path is None else _from_save(spark, path)
    if isinstance(model, _BOOSTED):
        settings = model.treeWeights, model.getLossType(), model.getStepSize()
        return model, mllib_nodes.boosted(schema, records, *settings)
    return model, mllib_nodes.forest(schema, records, getattr(model, "numClasses", 0))


def _loaded(path: str) -> Any:
    line = SparkSession.active().read.text(f"{files.escape_glob(path)}/metadata").first()
    with reading("MLlib"):
        name = json.loads(line[0] if line else "")["class"]
    for kind in _KINDS:
        if name == f"{kind.__module__.replace('pyspark', 'org.apache.spark')}.{kind.__name__}":
            return kind.load(path)
    raise refusal(f"a saved {name}", _WANTED)


def _schema(model: Any, dataset: DataFrame | None) -> Schema:
    width, name = model.numFeatures, model.getFeaturesCol()
    if dataset is None:
        return Schema(width, is_imported=True)
    known = columns.described_vector(columns.find(dataset, name, "features"))
    check_sizes(known.width or width, known.width or width, width, name)
    return replace(known, width=width, is_imported=True)


def _from_jvm(jvm: Any, model: Any) -> list[Records]:
    """As JSON, since a call for each field of each node would take minutes for a large forest."""
    jackson = jvm.com.fasterxml.jackson
    writer = jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
    shown, parts = (
        getattr(jackson.annotation, "JsonAutoDetect$Visibility"),
        jackson.annotation.PropertyAccessor,
    )
    writer.setVisibility(parts.ALL, shown.NONE).setVisibility(parts.FIELD, shown.ANY)
    records = getattr(
        getattr(jvm.org.apache.spark.ml.tree, "DecisionTreeModelReadWrite$NodeData$"), "MODULE$"
    )
    held = model._java_obj
    trees = [held] if isinstance(model, _SINGLE) else held.trees()
    return [json.loads(writer.writeValueAsString(records.build(tree.rootNode(), 0)._1())) for tree in trees]


def _through_a_save(spark: SparkSession, model: Any) -> list[Records]:
    """Spark Connect shows a tree only as text, without its weights, gains and class shares."""
    path = f"{os.environ.get(TEMP_PATH, '/tmp').rstrip('/')}/sparkgb-{uuid.uuid4().hex}"
    try:
        model.write().save(path)
        found = _from_save(spark, path)
        nodes = model.numNodes if isinstance(model, _SINGLE) else model.totalNumNodes
        if sum(map(len, found)) != nodes:
            raise OSError("some of its files are on other machines")
    except Exception as error:
        raise InputError(
            f"over Spark Connect the model is read from a save, which failed at {path}; set {TEMP_PATH} to a "
            "folder that the server and its executors share, or save the model and pass its path"
        ) from error
    finally:
        with tidying(path):
            files.remove_folder(spark, path)
    return found


def _from_save(spark: SparkSession, path: str) -> list[Records]:
    trees = defaultdict(list)
    for row in spark.read.parquet(f"{files.escape_glob(path)}/data").toArrow().to_pylist():
        trees[row.get("treeID", 0)].append(row.get("nodeData", row))
    return [trees[number] for number in sorted(trees)]
