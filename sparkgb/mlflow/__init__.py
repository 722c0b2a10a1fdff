"""An MLflow flavour; install the `mlflow` extra for it. Its pyfunc model needs neither a JVM nor pyspark."""

from sparkgb.mlflow.autologging import autolog
from sparkgb.mlflow.flavour import load_model, log_model, save_model

__all__ = ["autolog", "load_model", "log_model", "save_model"]
