"""The docs' examples run and print what is shown, and their links, Param tables and reference are true."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sysconfig
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import Mock

import pytest
from pyspark.ml.param import Param, Params

import sparkgb
from sparkgb import mlflow, plots
from sparkgb.ml.evaluation.class_metrics import ClassificationSummary
from sparkgb.ml.reporting import TrainingSummary
from sparkgb.ml.views import TreeView
from tests.application import Application
from tests.serving import serving

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

MODELS = [getattr(sparkgb, name) for name in sparkgb.__all__ if name.endswith("Model")]
MODELS.remove(sparkgb.GroupedModel)

# By heading of docs/reference.md: the things whose members the table under it lists.
DESCRIBED = {
    "Every model": MODELS,
    "Classification models": [model for model in MODELS if "Classification" in model.__name__],
    "GBT models": [model for model in MODELS if model.__name__.startswith("GBT")],
    "GBT regressors and classifiers": [sparkgb.GBTRegressionModel, sparkgb.GBTClassificationModel],
    "Models with quantiles": [sparkgb.GBTRegressionModel, sparkgb.GBTSurvivalRegressionModel],
    "Survival model": [sparkgb.GBTSurvivalRegressionModel],
    "Grouped model": [sparkgb.GroupedModel],
    "Evaluators": [sparkgb],
    "Importing": [sparkgb],
    "Random forest classifier": [sparkgb.RandomForestClassificationModel],
    "A single tree": [TreeView],
    "Training summary": [TrainingSummary],
    "Classification summary": [ClassificationSummary],
    "Booster": [sparkgb.Booster],
    "Loss": [sparkgb.Loss],
    "Plots": [plots],
    "MLflow": [mlflow],
    "Bias and variance": [sparkgb],
    "The result": [sparkgb.BiasVariance],
    "Errors": [sparkgb],
    "Estimators": [sparkgb],
}
BOOSTER_INTERNALS = {"is_gradient_boosted", "schema", "class_labels", "trees", "problem", "predictor"}
BOOSTER_INTERNALS |= {
    "statistics",
    "start_noise",
    "sources",
    "split_name",
    "calibration",
    "readout",
    "explainer",
}


def examples(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def run_examples(page):
    """Each Python example must print just what the text block after it shows, or nothing if it has none."""
    text, names = (ROOT / page).read_text(), {}
    found = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL)
    assert found
    for code, shown in found:
        with redirect_stdout(StringIO()) as printed:
            exec(code, names)
        assert printed.getvalue().rstrip() == shown.rstrip(), code
    return names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def documented(heading):
    """The names, each with its arguments if any, in the first column of a table of the reference."""
    text = (ROOT / "docs" / "reference.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", text, re.MULTILINE | re.DOTALL)[1]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return re.findall(r"`(\w+)(\(.*?\))?`", " ".join(cells))


def public_names(owner):
    if inspect.ismodule(owner):
        return set(owner.__all__)
    if owner is ClassificationSummary:
        names = dir(ClassificationSummary(Mock(), None))
    else:
        names = [*dir(owner), *getattr(owner, "__dataclass_fields__", ())]
    return {name for name in names if not name.startswith("_")}


def arguments(member):
    """As the reference spells them, or "" for what is not a function."""
    if not (inspect.isfunction(member) or inspect.ismethod(member)):
        return ""
    parameters = inspect.signature(member).parameters.values()
    bare = [str(one.replace(annotation=one.empty)) for one in parameters if one.name != "self"]
    return "(" + ", ".join(bare).replace("'", '"') + ")"


def test_the_readmes_example(spark):
    flights = spark.range(200).selectExpr(
        "CAST(id % 4 AS string) AS carrier", "id AS distance", "id % 9 AS temp", "id > 150 AS late"
    )
    names = {"flights": flights}
    exec(examples("README.md", "python"), names)
    assert list(names["model"].importances()) == ["distance"]


def test_the_guides_examples_print_what_is_shown(spark):
    names = run_examples("docs/guide.md")
    names["flights"].unpersist()
    shutil.rmtree(names["folder"])


@pytest.mark.parametrize("page", ["export", "import"])
def test_a_formats_examples_print_what_is_shown(spark, page):
    run_examples(f"docs/{page}.md")


def test_the_params_example_prints_what_is_shown():
    run_examples("docs/params.md")


@pytest.mark.cluster
def test_the_way_into_production(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Application({"spark.master": "local[2]"}) as app:
        app.run(lambda spark: run_examples("docs/production.md") and None)

    serve, ask = examples("docs/production.md", "sh").split("\n", 1)
    with serving(serve, tmp_path) as port:
        answer = subprocess.check_output(
            ask.replace("5001", port), shell=True, env=os.environ | {"no_proxy": "*"}
        )
    (shown,) = json.loads(examples("docs/production.md", "json"))["predictions"]
    assert json.loads(answer)["predictions"] == [pytest.approx(shown, abs=0.5)]


@pytest.mark.cluster
def test_the_shell_examples(tmp_path):
    for name in ("sparkgb", "jobs", "conf"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "data.csv").write_text("area,price\n" + "".join(f"{area},{2 * area}\n" for area in range(50)))
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    script = (
        'sparkgb() { python -m sparkgb "$@"; }\n'
        + examples("docs/cli.md", "sh")
        + examples("docs/deployment.md", "sh")
    )
    subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True, timeout=600
    )
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 51
    assert (tmp_path / "submitted" / "metrics.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_what_they_name(page):
    for text, target in re.findall(r"\[([^\]]+)\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
        if target.endswith(".py") and text.startswith("`"):
            assert re.search(
                rf"(def|class) {text.strip('`').split('.')[-1]}\b", (page.parent / target).read_text()
            ), text


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_find_them(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text()):
        assert anchor in anchors(page.parent / target if target else page), f"{target}#{anchor}"


def test_every_param_is_described():
    text = (ROOT / "docs" / "params.md").read_text()
    for name in sparkgb.__all__:
        if name.endswith(("Classifier", "Regressor", "Ranker")):
            assert not [
                param.name for param in getattr(sparkgb, name)().params if f"`{param.name}`" not in text
            ]


def test_every_public_name_is_in_the_reference():
    text = (ROOT / "docs" / "reference.md").read_text()
    for name in sparkgb.__all__:
        assert getattr(sparkgb, name)
        assert re.search(rf"`{name}[`(]", text), name


@pytest.mark.parametrize("heading", DESCRIBED)
def test_what_the_reference_lists_exists_with_those_arguments(heading):
    owners = DESCRIBED[heading]
    assert documented(heading)
    for name, shown in documented(heading):
        assert all(name in public_names(owner) for owner in owners), name
        assert shown in [arguments(getattr(owner, name, None)) for owner in owners], name


@pytest.mark.parametrize(
    "owner",
    dict.fromkeys(owner for owners in DESCRIBED.values() for owner in owners if owner is not sparkgb),
    ids=lambda owner: owner.__name__,
)
def test_the_reference_leaves_out_no_member(owner):
    listed = {name for heading in DESCRIBED if owner in DESCRIBED[heading] for name, _ in documented(heading)}
    left_out = public_names(owner) - listed
    if owner in [
        *MODELS,
        sparkgb.GroupedModel,
    ]:  # docs/params.md has the Params, and PySpark documents how to handle them
        params = {name for name in left_out if isinstance(getattr(owner, name), Param)}
        left_out -= {*params, *(f"get{name[0].upper()}{name[1:]}" for name in params), *dir(Params)}
    assert left_out == (BOOSTER_INTERNALS if owner is sparkgb.Booster else set())
