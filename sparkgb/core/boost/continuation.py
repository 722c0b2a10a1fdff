"""Adding rounds to a model: its trees in the new features' terms, and what must not change under them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.losses.registry import describe
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.matching import check_label_levels, match
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import CENSOR, GROUP, LABEL
from sparkgb.core.data.schema import Problem, Schema
from sparkgb.core.model.booster import CLASSIFICATION, RANKING, REGRESSION, SURVIVAL, Booster
from sparkgb.core.model.statistics import Statistics, Vocabulary
from sparkgb.core.model.trees import Tree
from sparkgb.core.prepare.preparation import Prepared


def check_kind(initial: Booster, task: str) -> None:
    if not initial.is_gradient_boosted:
        raise InputError("initialModel must come from gradient boosting, not from AdaBoost or a forest")
    if initial.task != task:
        raise InputError(f"initialModel is a {initial.task} model")


def adapted(initial: Booster, prepared: Prepared) -> Booster:
    """The same function, over the features of this fit, which may be in another order or be more."""
    check_kind(initial, _task_of(prepared.source))
    before, now = initial.schema, prepared.schema
    places, recodes = match(before, now, "the data for initialModel")
    coded = _codes_read_as_numbers(initial, now, places)
    for feature, place in enumerate(places):
        if (feature in before.categorical or feature in coded) != (place in now.categorical):
            raise InputError(
                f"feature {now.name(place)!r} is categorical in only one of initialModel and this fit"
            )
        if now.kinds:
            before.check_kind(feature, now.kinds[place], now.name(place))
    levels = {places[feature]: known for feature, known in before.levels.items()} | now.levels
    new_codes = {}
    for feature in recodes:  # categories that the new indexer has not seen come after its own
        levels[places[feature]] = tuple(dict.fromkeys([*levels[places[feature]], *before.levels[feature]]))
        code_of = {level: str(code) for code, level in enumerate(levels[places[feature]])}
        new_codes[feature] = {str(code): code_of[level] for code, level in enumerate(before.levels[feature])}
    check_label_levels(before.label_levels, now.label_levels, prepared.source.names[LABEL])
    schema = replace(
        now,
        names=now.names or before.names,
        levels=levels,
        label_levels=max(before.label_levels, now.label_levels, key=len),
    )
    problem = initial.problem and Problem(
        initial.problem.offset_column,
        {places[feature]: direction for feature, direction in initial.problem.monotone.items()},
        tuple(tuple(sorted(places[feature] for feature in group)) for group in initial.problem.interactions),
    )
    derived = len(initial.statistics.sources) if initial.statistics else 0
    lookup = np.array([*places, *range(now.width, now.width + derived), -1])
    trees = tuple(_renumbered(tree.over_categories(coded), lookup, new_codes) for tree in initial.trees)
    classes = _classes(initial, prepared)
    statistics = initial.statistics and _moved(initial.statistics, places, now.width, new_codes)
    return replace(
        initial, schema=schema, class_labels=classes, problem=problem, trees=trees, statistics=statistics
    )


def check_loss(initial: Booster, loss: Objective) -> None:
    before, now = initial.loss, describe(loss)
    if before["name"] != now["name"] or initial.link != loss.link:
        raise InputError(
            f"lossType is {now['name']!r} with the link {loss.link!r}, but initialModel was trained with "
            f"{before['name']!r} and {initial.link!r}; leave lossType unset to go on with that"
        )
    for key, param in loss.params().items():
        if before[key] != now[key]:
            asked, trained = (
                own[key] if isinstance(own[key], list) else f"{own[key]:g}" for own in (now, before)
            )
            raise InputError(f"{param.name} is {asked}, but initialModel was trained with {trained}")


def joint_problem(initial: Booster, asked: Problem) -> Problem:
    """The model keeps its constraints, and takes on new ones only if its trees obey them."""
    schema, before = initial.schema, initial.problem or Problem(asked.offset_column)
    if bool(before.offset_column) != bool(asked.offset_column):
        trained = f"the offset {before.offset_column!r}" if before.offset_column else "none"
        raise InputError(f"offsetCol does not suit initialModel, which was trained with {trained}")
    for feature, direction in asked.monotone.items():
        if before.monotone.get(feature, direction) != direction or not all(
            _is_monotone(tree, feature, direction) for tree in initial.trees
        ):
            raise InputError(
                f"monotoneConstraints: initialModel was not trained with {direction} "
                f"for {schema.name(feature)!r}"
            )
    for tree in initial.trees if asked.interactions else ():
        _check_interactions(tree, asked, initial)
    return Problem(
        asked.offset_column, before.monotone | asked.monotone, asked.interactions or before.interactions
    )


def _codes_read_as_numbers(initial: Booster, now: Schema, places: tuple[int, ...]) -> dict[int, list[str]]:
    """The codes of each feature that is categorical in this fit, though an imported model did not know it."""
    if not initial.schema.is_imported:
        return {}
    used, known = set(initial.predictor.used.tolist()), set(initial.schema.categorical)
    return {
        feature: list(map(str, range(len(now.levels.get(place, ())))))
        for feature, place in enumerate(places)
        if place in now.categorical and feature not in known and (place in now.levels or feature not in used)
    }


def _task_of(source: Source) -> str:
    if source.has_classes:
        return CLASSIFICATION
    return RANKING if GROUP in source.names else SURVIVAL if CENSOR in source.names else REGRESSION


def _classes(initial: Booster, prepared: Prepared) -> Classes | None:
    before, now = initial.class_labels, prepared.classes
    if before is None or now is None:
        return None
    if unknown := set(now.words.to_pylist()).difference(before.words.to_pylist()):
        column = prepared.source.names[LABEL]
        raise InputError(
            f"label column {column!r} has the class {min(unknown)!r}, which initialModel never saw"
        )
    return replace(before, labels=now.labels) if now.labels[: len(before.labels)] == before.labels else before


def _renumbered(tree: Tree, places: np.ndarray, new_codes: dict[int, dict[str, str]]) -> Tree:
    categories = {}
    for node, words in tree.categories.items():
        codes = new_codes.get(int(tree.feature[node]))
        categories[node] = words if codes is None else tuple(codes[word] for word in words if word in codes)
    return replace(tree, feature=places[tree.feature], categories=categories)


def _moved(
    statistics: Statistics, places: tuple[int, ...], width: int, new_codes: dict[int, dict[str, str]]
) -> Statistics:
    """Rows keep their folds, so that one which the model has seen still does not meet its own label."""
    dealt_by = tuple(places[feature] for feature in statistics.dealer.places or range(len(places)))
    vocabularies = {}
    for column, known in statistics.vocabularies.items():
        if column in new_codes and known.words is not None:
            words = [new_codes[column].get(word, f"former {word}") for word in known.words.to_pylist()]
            known = Vocabulary.of(pa.array(words, pa.large_string()))
        vocabularies[places[column]] = known
    return Statistics(
        statistics.dealer._replace(places=None if dealt_by == tuple(range(width)) else dealt_by),
        {places[column]: own for column, own in statistics.own_bins.items()},
        vocabularies,
        tuple(own._replace(columns=tuple(places[at] for at in own.columns)) for own in statistics.tables),
    )


def _is_monotone(tree: Tree, feature: int, direction: int) -> bool:
    """Whether, at each split on the feature, no leaf on one side passes any leaf on the other."""
    if not direction or feature not in tree.feature:
        return True
    least, left = direction * tree.value[:, 0], tree.left
    greatest = least.copy()
    for node in np.flatnonzero(tree.feature >= 0)[::-1]:
        children = slice(left[node], left[node] + 2)
        if tree.feature[node] == feature and greatest[left[node]] > least[left[node] + 1]:
            return False
        least[node], greatest[node] = least[children].min(), greatest[children].max()
    return True


def _check_interactions(tree: Tree, asked: Problem, initial: Booster) -> None:
    above, left = {0: frozenset[int]()}, tree.left
    for node in np.flatnonzero(tree.feature >= 0).tolist():
        path = above[left[node]] = above[left[node] + 1] = above[node].union(
            initial.sources(int(tree.feature[node]))
        )
        if not asked.lets_interact(path):
            names = [initial.schema.name(feature) for feature in sorted(path)]
            raise InputError(f"interactionConstraints: initialModel already lets {names} interact")
