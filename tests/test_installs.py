"""The package as users get it: in jobs, in a zip, from a wheel or git, and under MLflow."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sparkgb.core.base.folders import LocalFolder
from sparkgb.core.model import stage_format
from tests.application import Application
from tests.data import messy, train

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parent.parent
SUBMIT = [
    Path(sysconfig.get_path("scripts"), "spark-submit"),
    "--properties-file",
    ROOT / "conf" / "local.properties",
]
TRAIN = ["--data", "data.parquet", "--task", "regression", "--model", "model", "--set", "maxIter=3"]


@pytest.fixture
def run(tmp_path):
    """Run a command outside the checkout, beside a data file."""
    pq.write_table(messy(), tmp_path / "data.parquet")

    def run(*command, **environment):
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYSPARK_PYTHON")
        }
        done = subprocess.run(
            command, cwd=tmp_path, env=inherited | environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture
def bare_python(tmp_path):
    """An environment that has sparkgb's dependencies, but not sparkgb."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return str(tmp_path / "env" / "bin" / "python")


def assert_trained(folder):
    (saved,) = folder.glob("model/stages/*")
    assert stage_format.read(LocalFolder(saved)).booster == train(messy(), rounds=3).to_json()


def test_spark_submit_with_a_zip_and_no_home(run, bare_python, tmp_path):
    """Nothing can be written into a zip or under /dev/null, so no kernel can be cached."""
    shutil.copytree(
        ROOT / "sparkgb", tmp_path / "zipped" / "sparkgb", ignore=shutil.ignore_patterns("__pycache__")
    )
    archive = shutil.make_archive(str(tmp_path / "sparkgb"), "zip", tmp_path / "zipped")
    nowhere = {
        "PYSPARK_PYTHON": bare_python,
        "PYSPARK_DRIVER_PYTHON": bare_python,
        "HOME": "/dev/null",
        "XDG_CACHE_HOME": "/dev/null",
    }
    run(*SUBMIT, "--py-files", archive, ROOT / "jobs" / "train.py", *TRAIN, **nowhere)
    assert_trained(tmp_path)
    score = ["--data", "data.parquet", "--model", "model", "--output", "scores"]
    run(*SUBMIT, "--py-files", archive, ROOT / "jobs" / "score.py", *score, **nowhere)
    assert (
        pq.read_table(tmp_path / "scores")["prediction"].to_pylist()
        == train(messy(), rounds=3).predict(messy()).tolist()
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_trains(run, bare_python, tmp_path, source):
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "sparkgb", copy / "sparkgb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
            run("git", "-C", copy, *words.split())
        package = f"git+{copy.as_uri()}"
    run(bare_python, "-m", "pip", "install", "--no-deps", "--ignore-installed", package)
    environment = {}
    if source == "wheel":  # read-only, even for root: a file takes the place of each cache folder
        for module in (tmp_path / "env").glob("lib/*/site-packages/sparkgb/**/__init__.py"):
            shutil.rmtree(module.parent / "__pycache__", ignore_errors=True)
            (module.parent / "__pycache__").touch()
        environment = {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null"}
    run(tmp_path / "env" / "bin" / "sparkgb", "train", *TRAIN, **environment)
    assert_trained(tmp_path)


def test_the_demo(run):
    printed = run(sys.executable, ROOT / "jobs" / "demo.py", PYTHONPATH=str(ROOT))
    assert "336,776 flights" in printed and "Saved and reloaded" in printed
    assert float(printed.partition("AUC")[2].split()[0]) > 0.75


def test_the_bias_variance_job(run, tmp_path):
    printed = run(
        sys.executable,
        ROOT / "jobs" / "bias_variance.py",
        "--sizes",
        "1",
        "20",
        "--resamples",
        "2",
        PYTHONPATH=str(ROOT),
    )
    bias, variance = (
        [float(line.partition(term)[2].split()[0]) for line in printed.splitlines()]
        for term in ("bias^2", "variance")
    )
    assert bias[1] < bias[0] / 5 and variance[3] < variance[2] / 3
    assert (tmp_path / "bias_variance.png").stat().st_size


def test_an_mlflow_round_trip(tmp_path):
    with Application({"spark.master": "local[2]"}) as app:

        @app.run
        def _(spark):
            os.environ["MLFLOW_DFS_TMP"] = str(tmp_path / "dfs")
            import mlflow

            from sparkgb import GBTRegressor
            from tests.data import FEATURES
            from tests.frames import to_frame

            frame = to_frame(spark, messy())
            model = GBTRegressor(featuresCols=FEATURES, maxIter=3).fit(frame)
            mlflow.set_tracking_uri((tmp_path / "store").as_uri())
            with mlflow.start_run():
                logged = mlflow.spark.log_model(model, "model", pip_requirements=["sparkgb"])
            assert (
                mlflow.spark.load_model(logged.model_uri).transform(frame).collect()
                == model.transform(frame).collect()
            )
