# Databricks notebook source
# MAGIC %md
# MAGIC # A tour of sparkgb
# MAGIC Predict which customers leave, from a raw table with text and gaps, and see why.
# MAGIC Install the package first, as docs/deployment.md describes. This file also runs as a plain script.

# COMMAND ----------

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from sparkgb import GBTClassifier, plots

spark = SparkSession.builder.getOrCreate()
show = globals().get("display", print)

# COMMAND ----------

# MAGIC %md A made-up table, so that the notebook needs no download.

# COMMAND ----------

random, rows = np.random.default_rng(0), 20_000
table = pd.DataFrame(
    {
        "plan": random.choice(["basic", "family", "student", "business"], rows),
        "months": random.integers(1, 72, rows),
        "bill": random.gamma(6, 10, rows).round(2),
        "complaints": random.poisson(0.6, rows),
    }
)
risk = 0.8 * table.complaints - table.months / 20 + (table.plan == "student") * table.bill / 40
table["left"] = random.random(rows) < 1 / (1 + np.exp(-risk))
table["held_out"] = random.random(rows) < 0.2
table.loc[random.random(rows) < 0.1, "bill"] = np.nan
customers = spark.createDataFrame(table)

# COMMAND ----------

# MAGIC %md No indexer, imputer or assembler is needed. The held-out rows decide when to stop.

# COMMAND ----------

model = GBTClassifier(
    featuresCols=["plan", "months", "bill", "complaints"],
    labelCol="left",
    validationIndicatorCol="held_out",
    monotoneConstraints={"complaints": 1},
    maxDepth=4,
).fit(customers)
show(model)

# COMMAND ----------

scored = model.setReasonsCol("why").transform(customers)
scored.select("plan", "months", "probability", "why").show(5, truncate=100)

# COMMAND ----------

show(plots.learning_curve(model))
show(plots.importances(model))
show(plots.shap_summary(model, customers))
show(plots.waterfall(model, customers.first()))
show(plots.roc(model, customers.where("held_out")))
show(plots.calibration(model, customers.where("held_out")))
show(plots.partial_dependence(model, customers, "months"))
show(plots.tree(model, 0, depth=3))

# COMMAND ----------

# MAGIC %md The same model scores without Spark.

# COMMAND ----------

print(model.booster.predict(table.head(3)))
