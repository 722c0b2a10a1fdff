import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from sparkgb import InputError
from tests.core.model.export import cases
from tests.core.model.export.cases import CASES, MISSING
from tests.core.model.export.runtimes import assert_agree, expected, in_onnx, onnx_session


def signature(values):
    return [(own.name, own.type, own.shape[1:]) for own in values]


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_predicts_as_we_do(name):
    booster, rows = CASES[name]()
    model = booster.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    assert_agree(in_onnx(onnx_session(model), booster, rows, MISSING), expected(booster, rows))


@pytest.mark.parametrize(("name", "thresholds"), cases.THRESHOLDS)
def test_thresholds_choose_the_class(name, thresholds):
    booster, rows = CASES[name]()
    found = in_onnx(onnx_session(booster.to_onnx(thresholds)), booster, rows, MISSING)
    assert_agree(found, expected(booster, rows, thresholds))
    assert (found != expected(booster, rows))[:, 0].any()


@pytest.mark.parametrize(
    ("name", "thresholds"), [("poisson", [1]), ("forest", [1, 1]), ("forest", [1, 1, -1])]
)
def test_wrong_thresholds_are_refused(name, thresholds):
    with pytest.raises(InputError, match="thresholds"):
        CASES[name]()[0].to_onnx(thresholds)


def test_the_empty_string_is_missing_too():
    booster, rows = cases.pair_statistics()
    assert_agree(in_onnx(onnx_session(booster.to_onnx()), booster, rows, ""), expected(booster, rows))


def test_the_scores_are_ours_to_the_last_bit_for_any_number_of_rows():
    booster, rows = cases.many_trees()
    session = onnx_session(booster.to_onnx())
    for some in (rows, rows[:1]):
        assert (in_onnx(session, booster, some)[:, 0] == booster.predict(some)).all()
    assert session.run(None, {"b": np.zeros((0, 1))})[0].shape == (0,)


def test_the_reference_evaluator_agrees():
    booster, rows = cases.vector()
    matrix = np.column_stack(rows.columns[:4])[:20]
    assert_agree(
        ReferenceEvaluator(booster.to_onnx()).run(None, {"features": matrix})[0], booster.predict(matrix)
    )


def test_inputs_and_outputs():
    double, string = "tensor(double)", "tensor(string)"
    session = onnx_session(cases.calibrated_two_classes()[0].to_onnx())
    kinds = {"a": double, "b": double, "count": double, "town": string, "offset": double}
    assert signature(session.get_inputs()) == [(name, kind, [1]) for name, kind in kinds.items()]
    assert signature(session.get_outputs()) == [("prediction", double, []), ("probability", double, [2])]
    assert signature(onnx_session(cases.quantiles()[0].to_onnx()).get_outputs())[1] == (
        "quantiles",
        double,
        [5],
    )
    assert signature(onnx_session(cases.vector()[0].to_onnx()).get_inputs()) == [("features", double, [4])]
    inputs = onnx_session(cases.numeric_categories()[0].to_onnx()).get_inputs()
    assert [own.name for own in inputs if own.type == string] == ["long"]


def test_a_feature_cannot_have_the_name_of_an_output():
    booster, _ = cases.deep()
    with pytest.raises(InputError, match="an input and an output 'prediction'"):
        replace(booster, schema=replace(booster.schema, names=("prediction",))).to_onnx()


def test_without_the_package_the_error_names_the_extra():
    script = "import sys; sys.modules['onnx'] = None; import sparkgb; sparkgb.Booster.to_onnx(None)"
    failure = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert failure.endswith("extra 'onnx': pip install onnx\n")
