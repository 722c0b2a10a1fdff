"""The command line's options, and the TOML file that can hold the same ones."""

import argparse
import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from sparkgb.cli.reading.csv_layout import QUOTE_STYLES, Dialect
from sparkgb.core.base.errors import SparkGBError

REQUIRED = {
    "train": ("data", "task", "model"),
    "score": ("data", "model"),
    "evaluate": ("data", "model"),
    "calibrate": ("data", "model", "output"),
    "export": ("model", "output"),
}
FORMATS = ("parquet", "csv", "libsvm", "table")
ESTIMATORS = {
    "gbt": {
        "classification": "GBTClassifier",
        "regression": "GBTRegressor",
        "ranking": "GBTRanker",
        "survival": "GBTSurvivalRegressor",
    },
    "forest": {"classification": "RandomForestClassifier", "regression": "RandomForestRegressor"},
    "adaboost": {"classification": "AdaBoostClassifier"},
}
NUMBER_LISTS = ("quantileProbabilities", "survivalTimes", "thresholds")
LIST: dict[str, Any] = {"nargs": "+", "action": "extend"}
FLAG: dict[str, Any] = {"action": "store_true", "default": None}


class UsageError(SparkGBError):
    """The command line or its settings file is wrong."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Options from `argv`, and from its --config file where `argv` has none."""
    parser = _build_parser()
    options = parser.parse_args(argv)
    file_params = _fill_from_file(parser, options) if getattr(options, "config", None) else {}
    if absent := [f"--{name}" for name in REQUIRED[options.command] if not getattr(options, name)]:
        raise UsageError(f"{options.command} needs {', '.join(absent)}")
    if "set" in options:
        options.set = {name: _as_list(name, _param_value(name, text)) for name, text in options.set or ()}
        options.params = {name: _as_list(name, value) for name, value in file_params.items()} | options.set
    if "data" in options:
        _settle_shared_options(options)
    return options


def _settle_shared_options(options: argparse.Namespace) -> None:
    if both := set(options.text or ()) & set(options.number or ()):
        raise UsageError(f"{min(both)!r} is given to both --text and --number")
    if options.thousands == (options.decimal or "."):
        raise UsageError("--thousands and --decimal must differ")
    if options.header and options.no_header:
        raise UsageError("--header and --no-header cannot both be given")

    options.conf = dict(options.conf or ())
    header = False if options.no_header else options.header
    options.dialect = Dialect(**_given(options, "encoding", "delimiter", "quotes"), header=header)
    options.columns = _given(options, "label", "group", "censor")


def _build_parser() -> _Parser:
    parser = _Parser(prog="sparkgb", description="Gradient boosted trees on Spark.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.add_argument("--data", metavar="PATH", help="a file, folder, glob or table name")
        command.add_argument("--model", metavar="DIR", help="the model's folder")
        return command

    train = add_command("train", "fit a model and save it with its metrics")
    train.add_argument("--label", metavar="COL", help="the column to predict (default: label)")
    train.add_argument("--task", choices=ESTIMATORS["gbt"])
    train.add_argument("--estimator", choices=ESTIMATORS, help="the kind of model (default: gbt)")
    train.add_argument("--by", metavar="COL", help="fit a model for each value of these columns", **LIST)
    train.add_argument("--features", metavar="COL", help="use only these columns", **LIST)
    train.add_argument("--exclude", metavar="COL", help="leave these columns out", **LIST)
    train.add_argument("--set", metavar="PARAM=VALUE", type=_pair, help="such as maxIter=50", **LIST)
    train.add_argument("--overwrite", help="replace the model in --model", **FLAG)

    score = add_command("score", "add a model's predictions to data")
    score.add_argument("--output", metavar="PATH", help="a .csv or .tsv file, or else a folder")
    score.add_argument("--output-format", choices=("parquet", "csv"), help="of a folder (default: parquet)")
    score.add_argument("--output-table", metavar="NAME", help="write a table, in place of --output")
    score.add_argument("--partition-by", metavar="COL", help="split a folder or a table by these", **LIST)
    score.add_argument("--keep", metavar="COL", help="carry over only these columns of the input", **LIST)
    score.add_argument("--overwrite", help="replace earlier scores", **FLAG)

    evaluate = add_command("evaluate", "print a model's metrics on labelled data, as JSON")

    calibrate = add_command("calibrate", "make a model's probabilities or quantiles hold on held-out data")
    calibrate.add_argument("--output", metavar="DIR", help="the folder of the calibrated model")
    calibrate.add_argument("--overwrite", help="replace the model in --output", **FLAG)

    for command in (evaluate, calibrate):
        command.add_argument("--label", metavar="COL", help="the true values (default: the model's label)")
    for command in (train, evaluate):
        command.add_argument("--group", metavar="COL", help="for ranking: a row's query (in LIBSVM: qid)")
    for command in (train, evaluate, calibrate):
        command.add_argument("--censor", metavar="COL", help="for survival: 1 where the event was seen")
    for command in (score, evaluate):
        purpose = "the model's outputs, such as contributionsCol=shap"
        command.add_argument("--set", metavar="PARAM=VALUE", type=_pair, help=purpose, **LIST)
        command.add_argument("--allow-sql", help="run a pipeline's SQLTransformer, which you trust", **FLAG)
    for command in (score, evaluate, calibrate):
        command.add_argument("--allow-unseen", metavar="COL", help="may hold only new categories", **LIST)
    for command in (train, score, evaluate, calibrate):
        _add_shared_options(command)

    purpose = "write a model as ONNX, SQL or LightGBM text, without Spark"
    add = commands.add_parser("export", help=purpose, description=purpose, allow_abbrev=False).add_argument
    add("--model", metavar="DIR", help="the model's folder, on a local disk")
    add("--output", metavar="FILE", help="the file to write")
    add("--format", choices=("onnx", "sql", "lightgbm"), help="(default: from .onnx, .sql or .txt)")
    add("--table", metavar="NAME", help="for SQL: the table that the query reads")
    add("--dialect", choices=("spark", "duckdb", "postgres"), default="spark", help="of SQL (default: spark)")
    add("--overwrite", help="replace --output", **FLAG)
    add("--verbose", help="show the stack trace of an error", **FLAG)
    return parser


def _add_shared_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--format", choices=FORMATS, help="of --data (default: from its name)")
    add("--where", metavar="CONDITION", help="use only these rows, such as 'price IS NOT NULL' (Spark SQL)")
    add("--missing", metavar="WORD", help="more words for a missing number, date, boolean or label", **LIST)
    add("--first-index", type=int, choices=(0, 1), help="of LIBSVM features (default: detected)")
    add("--text", metavar="COL", help="read these columns as text", **LIST)
    add("--config", metavar="FILE", help="a TOML file of these options; the command line wins")
    add("--conf", metavar="KEY=VALUE", type=_pair, help="Spark settings, without spark-submit", **LIST)
    add("--remote", metavar="URL", help="a Spark Connect server, such as sc://host; paths are the server's")
    add("--verbose", help="show Spark's log, and the stack trace of an error", **FLAG)

    add = command.add_argument_group("CSV input").add_argument
    add("--number", metavar="COL", help="read these columns as numbers, leading zeros or not", **LIST)
    add("--no-header", help="the first row is data; the columns are called _c0, _c1 and so on", **FLAG)
    add("--header", help="the first row names the columns, though it looks like data", **FLAG)
    add("--keep-last-row", help="the last row is data, though it looks like totals", **FLAG)
    add("--delimiter", metavar="CHAR", type=_delimiter, help="one character or 'tab' (default: detected)")
    add("--decimal", metavar="MARK", choices=(".", ","), help="the decimal mark, . (default) or ,")
    add("--thousands", metavar="MARK", choices=(",", ".", "'", " "), help="groups digits: , . ' or a space")
    add("--date-format", metavar="PATTERN", help="a Spark datetime pattern, such as d/M/yyyy")
    add("--quotes", choices=QUOTE_STYLES, help="how a quote is written inside quotes (default: detected)")
    add("--encoding", metavar="NAME", help="such as windows-1252 or utf-16 (default: utf-8)")


def _fill_from_file(parser: _Parser, options: argparse.Namespace) -> dict[str, Any]:
    """Copy the file's options into the gaps in `options`, and return its [params]."""
    try:
        with open(options.config, encoding="utf-8-sig") as file:
            settings = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {options.config}: {error}") from error
    params = settings.pop("params", {})
    if not isinstance(params, dict):
        raise UsageError(f"{options.config}: params must be a table, [params]")

    known = {name for command in REQUIRED.keys() - {"export"} for name in vars(parser.parse_args([command]))}
    argv = [options.command]
    for key, value in settings.items():
        name = key.replace("-", "_")
        if name not in known - {"command", "config", "set"} or isinstance(value, dict):
            raise UsageError(f"{options.config}: {key!r} is not an option; Params go under [params]")
        # One file can serve all commands, so the others' options are passed over.
        if name in options and value is not False:
            flag = "--" + name.replace("_", "-")
            values = value if isinstance(value, list) else [value]
            argv += [flag if item is True else f"{flag}={item}" for item in values]
    try:
        from_file = parser.parse_args(argv)
    except UsageError as error:
        raise UsageError(f"{options.config}: {error}") from error
    for name, value in vars(from_file).items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    return params


def _param_value(name: str, text: str) -> Any:
    # These Params are text even when they look like numbers.
    if name.endswith(("Col", "Dir", "Model", "Strategy")):
        return text
    if name.endswith("Cols") and not text.startswith("["):
        return text.split(",")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for read in (int, float, json.loads):
        with suppress(ValueError):
            return read(text)
    return text


def _as_list(name: str, value: Any) -> Any:
    """For a Param that takes a list, read one that is given as 0.1,0.9 or as its only entry."""
    if name == "evalMetric" and isinstance(value, str) and "," in value:
        return [part.strip() for part in value.split(",")]
    if name in NUMBER_LISTS and not isinstance(value, list):
        with suppress(ValueError):
            return [float(part) for part in str(value).split(",")]
    return value


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\\\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character that can separate values")
    return character


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name, None) is not None}
