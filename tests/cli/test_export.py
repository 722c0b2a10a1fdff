"""`sparkgb export`."""

import subprocess
import sys

import pytest

from sparkgb import Booster
from tests.serving import without_spark


def test_a_trained_model_is_exported_without_spark(sparkgb, tmp_path):
    pytest.importorskip("onnx")
    (tmp_path / "data.csv").write_text("x,town,y\n" + "".join(f"{x},t{x % 3},{x > 9}\n" for x in range(30)))
    sparkgb(
        "train --data @data.csv --label y --task classification --model @model --set maxIter=2 thresholds=1,2"
    )
    booster = Booster.load(tmp_path / "model")
    command = [sys.executable, "-m", "sparkgb", "export", "--model", "model", "--output", "out/model.onnx"]
    subprocess.run(command, cwd=tmp_path, env=without_spark(tmp_path), check=True)
    assert (tmp_path / "out" / "model.onnx").read_bytes() == booster.to_onnx([1, 2]).SerializeToString()

    sparkgb("export --model @model --output @query.sql --table shop.rows --dialect postgres")
    assert (tmp_path / "query.sql").read_text() == booster.to_sql("shop.rows", "postgres", [1, 2])
    again = "export --model @model --output @query.sql --format lightgbm"
    assert "pass --overwrite" in sparkgb(again, status=1)
    sparkgb(f"{again} --overwrite")
    assert (tmp_path / "query.sql").read_text() == booster.to_lightgbm()

    assert "needs --table" in sparkgb("export --model @model --output @other.sql", status=2)
    assert "pass --format" in sparkgb("export --model @model --output @other", status=2)
    inside = "export --model @model --output @model/metrics.json --format lightgbm --overwrite"
    assert "never replaced" in sparkgb(inside, status=1)
