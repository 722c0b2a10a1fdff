"""`sparkgb export`: write a model as ONNX, SQL or LightGBM text. It needs no Spark."""

import os
import uuid
from argparse import Namespace
from pathlib import Path

from sparkgb.cli.options import UsageError
from sparkgb.core.base.errors import InputError
from sparkgb.core.model import saved
from sparkgb.core.model.booster import Booster

FORMAT_OF_SUFFIX = {".onnx": "onnx", ".sql": "sql", ".txt": "lightgbm"}


def run(options: Namespace) -> None:
    target, source = Path(options.output), saved.local_path(options.model)
    kind = options.format or FORMAT_OF_SUFFIX.get(target.suffix.lower())
    if kind is None:
        raise UsageError(f"cannot tell the format from the name {target}; pass --format onnx|sql|lightgbm")
    if kind == "sql" and not options.table:
        raise UsageError("SQL needs --table, the table that the query reads")
    if target.is_dir() or target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target} is a folder or a part of the model, and is never replaced")
    if target.exists() and not options.overwrite:
        raise InputError(f"{target} already exists; pass --overwrite to replace it")
    booster = Booster.load(source)
    thresholds = saved.read_stage(source).metadata["paramMap"].get("thresholds") if source.is_dir() else None
    if kind == "onnx":
        content = booster.to_onnx(thresholds).SerializeToString()
    elif kind == "sql":
        content = booster.to_sql(options.table, options.dialect, thresholds).encode()
    else:
        content = booster.to_lightgbm().encode()
    _write_whole(target, content)
    print(f"Wrote the model to {target}")


def _write_whole(target: Path, content: bytes) -> None:
    """A failure leaves what was there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"_incomplete-{uuid.uuid4().hex[:12]}")
    try:
        scratch.write_bytes(content)
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
