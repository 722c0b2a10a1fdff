"""Saving and loading in MLflow's layout. The model itself is an ordinary saved stage: JSON, and no pickle."""

import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
import yaml
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.models.utils import _save_example
from mlflow.utils.environment import _mlflow_conda_env, _PythonEnv

import sparkgb
from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.base.folders import LocalFolder
from sparkgb.core.model import stage_format
from sparkgb.core.model.booster import Booster
from sparkgb.mlflow.pyfunc import Served

FLAVOUR = "sparkgb"

_STAGE = "stage"


def log_model(model: Any, artifact_path: str | None = None, **options: Any) -> ModelInfo:
    """`options` are those of `save_model`, and MLflow's own, such as registered_model_name."""
    if mlflow.__version__.startswith("2."):
        artifact_path = artifact_path or options.pop("name", "model")
    elif "name" not in options:
        artifact_path, options["name"] = None, artifact_path or "model"
    return Model.log(artifact_path, sys.modules[__name__], model=model, **options)


def save_model(
    model: Any,
    path: str | Path,
    signature: ModelSignature | None = None,
    input_example: Any = None,
    pip_requirements: Sequence[str] | None = None,
    mlflow_model: Model | None = None,
) -> None:
    """`model` is a fitted sparkgb model or a Booster."""
    stage, folder, described = _as_stage(model), Path(path), mlflow_model or Model()
    if LocalFolder(folder).names():
        raise FileExistsError(f"{path} already exists")
    stage_format.write(LocalFolder(folder / _STAGE), stage, overwrite=False)
    described.signature = signature or Served(stage).signature()
    if input_example is not None:
        _save_example(described, input_example, str(folder))
    usual = [
        f"sparkgb=={sparkgb.__version__}",
        *(f"{name}=={metadata.version(name)}" for name in ("numba", "numpy")),
    ]
    requirements = list(pip_requirements or [f"mlflow=={mlflow.__version__}", *usual])
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    (folder / "conda.yaml").write_text(
        yaml.safe_dump(_mlflow_conda_env(None, None, requirements, None, False))
    )
    _PythonEnv.current().to_yaml(folder / "python_env.yaml")
    described.add_flavor(FLAVOUR, data=_STAGE, sparkgb_version=sparkgb.__version__)
    environments = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}
    mlflow.pyfunc.add_to_model(described, Served.__module__, data=_STAGE, **environments)
    described.save(str(folder / "MLmodel"))


def load_model(model_uri: str, dst_path: str | None = None) -> Any:
    """The Spark model. `mlflow.pyfunc.load_model` gives one that needs no Spark."""
    from sparkgb.ml.persistence import read_stage

    folder = Path(mlflow.artifacts.download_artifacts(str(model_uri), dst_path=dst_path))
    if FLAVOUR not in Model.load(str(folder)).flavors:
        raise ModelFormatError(f"{model_uri} was not logged by sparkgb.mlflow")
    return read_stage(LocalFolder(folder / _STAGE), str(model_uri))


def _as_stage(model: Any) -> stage_format.Stage:
    import pyspark

    from sparkgb.ml.estimators.kinds import model_of
    from sparkgb.ml.persistence import as_saved

    stages = getattr(model, "stages", [model])
    found = model_of(model) if isinstance(model, Booster) else stages[-1]
    if len(stages) != 1 or not isinstance(getattr(found, "booster", None), Booster):
        raise InputError(
            f"a {type(model).__name__} needs Spark to predict; use mlflow.spark, or log one sparkgb model"
        )
    return as_saved(found, pyspark.__version__)
