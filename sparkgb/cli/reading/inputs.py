"""From a Source to the typed columns that a fit or a model needs."""

import logging
from argparse import Namespace
from typing import Any

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType

from sparkgb.cli.groups import key_kinds, typical
from sparkgb.cli.models import Kinds, feature_kinds, input_kinds, is_classifier, param
from sparkgb.cli.options import UsageError
from sparkgb.cli.reading import categories, file_options
from sparkgb.cli.reading.csv_types import KEY, Notation
from sparkgb.cli.reading.file_options import Remembered
from sparkgb.cli.reading.libsvm import Numbering
from sparkgb.cli.reading.sources import Source
from sparkgb.cli.reading.stages import Stages
from sparkgb.cli.session import prefer_time_zone
from sparkgb.core.base.errors import InputError
from sparkgb.core.data.roles import LABEL, ROLES
from sparkgb.ml.columns import column

log = logging.getLogger("sparkgb")

# Params that name a column which is not a feature, and what a CSV file must hold there.
ROLE_KINDS = {
    role.param: {"numeric": "number", "any": KEY}.get(role.holds)
    for name, role in ROLES.items()
    if name != LABEL
}


def open_source(spark: SparkSession, options: Namespace, model: Any) -> Source:
    """`model` is the one that will read the rows or go on from them, or None."""
    model = typical(model)
    usual = file_options.usual_dialect(_remembered(model))
    for zone in set(model.booster.schema.time_zones.values()) if model else ():
        prefer_time_zone(spark, zone)
    return Source(spark, options.data, options.format, options.dialect, list(feature_kinds(model)), usual)


def read_for_model(
    model: Any, source: Source, options: Namespace, label: str | None = None, stages: Stages | None = None
) -> tuple[DataFrame, Stages]:
    """The source's frame with the model's types and spellings, whatever this file's values look like.

    Also those of the `stages` that have to come between it and the model.
    """
    keys, model, stages = key_kinds(model), typical(model), stages or Stages()
    if stages.members and source.format == "libsvm":
        raise InputError("a pipeline reads columns by name, which a LIBSVM file does not have")
    _shape_libsvm(source, model, model, label or model.getLabelCol(), options)
    kinds = keys | input_kinds(model)
    if label:
        kinds[label] = _label_kind(model)
        kinds |= _roles(model, "groupCol", "censorCol")
        kinds |= {
            n: kind for n, kind in _roles(model, "weightCol").items() if source.has(n) or stages.writes(n)
        }
    stages, kinds = stages.making(kinds, source.columns)
    kinds |= {name: "number" for name in options.number or () if not kinds.get(name)}
    label = label if label in kinds else None
    spelt = _spelt_by_writer(source)
    data, _ = _read(source, kinds, label, model, options)

    seen = _remembered(model).get("categories", {})
    known = _known_values(model, label)
    if keys:  # one group's trees say nothing of the others'
        known = {name: set(words) for name, words in seen.items()} | {
            n: known[n] for n in known if n == label
        }
    known = {name: words for name, words in (known | stages.categories()).items() if name in kinds}
    counts = categories.count_values(data, _of_text(data, list(known)), categories.MOST_COMPARED)
    spellings = {n: categories.known_spellings(counts[n], known[n]) for n in counts if n.lower() in spelt}
    for name, values in counts.items():
        if name != label and not spellings.get(name):
            may_refuse = name in seen and name not in (options.allow_unseen or ())
            categories.refuse_all_unseen(name, values, known[name], may_refuse)
    return categories.respell(data, spellings), stages


def read_for_training(
    estimator: Any, initial: Any, source: Source, options: Namespace
) -> tuple[DataFrame, Remembered]:
    """The columns of the fit, and what the model should remember. Also tells `estimator` its features."""
    label = estimator.getLabelCol()
    _shape_libsvm(source, estimator, initial, label, options)
    roles = dict.fromkeys(options.by or (), KEY) | _roles(estimator, *ROLE_KINDS)
    roles[label] = initial and _label_kind(initial) if options.task == "classification" else "number"
    source.require([*roles, *(options.number or ()), *(options.text or ())])
    features = _choose_features(source, estimator, options, list(roles), list(feature_kinds(initial)))
    kinds = {name: feature_kinds(initial).get(name) for name in features} | roles
    kinds |= {name: "number" for name in options.number or () if name in kinds}
    text = [
        name for name in file_options.text_columns(_remembered(initial), source, options) if name in kinds
    ]
    kinds |= dict.fromkeys(text, "text")
    spelt = _spelt_by_writer(source)
    data, notation = _read(source, kinds, label, initial, options)
    data = data.select(*map(column, kinds))

    types = {field.name: field.dataType for field in data.schema}
    vectors = [name for name in features if isinstance(types[name], VectorUDT | ArrayType)]
    if vectors and len(features) > 1:
        raise InputError(
            f"column {vectors[0]!r} holds vectors, which cannot be mixed with other features; "
            f"pass --features {vectors[0]} or --exclude {vectors[0]}"
        )
    estimator.setParams(**{"featuresCol": features[0]} if vectors else {"featuresCols": features})
    if names := _of_text(data, features):
        log.info("text columns, used as categories: %s", ", ".join(names))
    if (indicator := param(estimator, "validationIndicatorCol")) and types[indicator].typeName() != "boolean":
        raise InputError(f"column {indicator!r} must be true or false to mark the validation rows")

    data, seen = _settle_categories(data, _of_text(data, [*features, label]), spelt, initial, label)
    return data, file_options.remember(source, notation, text, data) | {"categories": seen}


def _read(
    source: Source, kinds: Kinds, label: str | None, model: Any, options: Namespace
) -> tuple[DataFrame, Notation]:
    remembered = _remembered(model)
    source.require(kinds)
    text = file_options.text_columns(remembered, source, options)
    source.cast_to_text(text)
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    notation = file_options.notation_for(remembered, source, numbers, options)
    if label and label not in text:
        classes = model.classes if model and kinds[label] == "text" else ()
        source.blank_missing(label, notation, keep=classes)
    source.select_rows(options.where, dict.fromkeys(text, "text") | kinds, notation, options.keep_last_row)
    return source.convert(source.frame, kinds, notation), notation


def _settle_categories(
    data: DataFrame, names: list[str], spelt: set[str], initial: Any, label: str
) -> tuple[DataFrame, dict[str, list[str]]]:
    """Give each category one spelling, and list those of the features that later files should repeat."""
    known, earlier = _known_values(initial, label), _remembered(initial).get("categories", {})
    spellings, seen = {}, {}
    for name, counts in categories.count_values(data, names, categories.MOST_REMEMBERED).items():
        table = categories.own_spellings(counts) | categories.known_spellings(counts, known.get(name, ()))
        if name in known:  # the initial model's spellings stand
            table = {value: word for value, word in table.items() if value not in known[name]}
        spellings[name] = table if name.lower() in spelt else {}
        if name != label and (name in earlier or categories.is_closed(counts)):
            values = {spellings[name].get(value, value) for value in counts}
            seen[name] = sorted({*values, *earlier.get(name, ())})
    return categories.respell(data, spellings), seen


def _choose_features(
    source: Source, estimator: Any, options: Namespace, reserved: list[str], inherited: list[str]
) -> list[str]:
    is_vector = "featuresCol" in options.params or ("initialModel" in options.params and not inherited)
    vector = [estimator.getFeaturesCol()] if is_vector else None
    picked = options.features or vector or param(estimator, "featuresCols") or inherited
    excluded = options.exclude or []
    source.require([*picked, *excluded])
    for role in ("label", "group", "censor"):
        if (name := param(estimator, f"{role}Col")) in picked:
            raise UsageError(f"the {role} column {name!r} cannot also be a feature")
    for name in set(options.by or ()) & {*picked, estimator.getLabelCol()}:
        raise UsageError(f"column {name!r} of --by cannot also be a feature or the label")
    if not picked and (added := [name for name in source.bookkeeping if name not in [*reserved, *excluded]]):
        log.info("row or query numbers, left out unless --features names them: %s", ", ".join(added))
    passed_over = {*reserved, *source.bookkeeping}
    candidates = picked or [name for name in source.columns if name not in passed_over]
    features = [name for name in candidates if name not in excluded]
    if not features:
        raise InputError("no columns are left to use as features")
    return features


def _shape_libsvm(source: Source, stage: Any, model: Any, label: str, options: Namespace) -> None:
    if source.format == "libsvm":
        trained = model and Numbering(_remembered(model).get("first_index", 1), model.numFeatures)
        source.shape_libsvm(label, stage.getFeaturesCol(), options.first_index, trained)


def _roles(stage: Any, *params: str) -> Kinds:
    return {name: ROLE_KINDS[own] for own in params if (name := param(stage, own))}


def _remembered(model: Any) -> Remembered:
    return model._file_options if model else {}


def _label_kind(model: Any) -> str:
    example = model.classes[0] if is_classifier(model) else 0.0
    return "text" if isinstance(example, str) else "boolean" if isinstance(example, bool) else "number"


def _known_values(model: Any, label: str | None) -> dict[str, set[str]]:
    """Of the text features that the trees use, and of a text label."""
    if not model:
        return {}
    seen = _remembered(model).get("categories", {})
    known = {
        name: words.union(seen.get(name, ())) for name, words in categories.split_on(model.booster).items()
    }
    return known | ({label: set(model.classes)} if label and _label_kind(model) == "text" else {})


def _spelt_by_writer(source: Source) -> set[str]:
    """The columns, in lower case, that are not stored as strings, so that their spelling is an accident."""
    return {name.lower() for name, kind in source.rows.dtypes if source.format == "csv" or kind != "string"}


def _of_text(data: DataFrame, names: list[str]) -> list[str]:
    kinds = dict(data.dtypes)
    return [name for name in names if kinds.get(name) == "string"]
