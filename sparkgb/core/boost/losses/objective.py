"""A loss together with its rules. A fit asks its objective, and never which one it is."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sparkgb.core.boost import defaults
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.losses import base_score
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.settings import LEAF_SEARCH, LINE_SEARCH, NEWTON, Settings
from sparkgb.core.boost.steps.step_rules import LeafSearchStep, LineSearchStep, Step
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.roles import Targets
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.prepare.counting import DataInfo

# Where the hessian is tiny, a Newton step overshoots by far. This bounds what one leaf adds to F.
_LARGEST_LEAF = {"log": 1.5, "logit": 5.0, "softmax": 5.0}


class LossParam(NamedTuple):
    name: str
    doc: str
    bounds: tuple[float, float]  # neither is allowed itself
    default: float | None


def loss_param(name: str, doc: str, bounds: tuple[float, float], default: float | None = None) -> Any:
    """A field of an objective that users set as a Param of the estimator, and that a model saves."""
    return field(default=default, metadata={"param": LossParam(name, doc, bounds, default)})


@dataclass(frozen=True)
class Objective(Loss):
    """A subclass needs a `name` and `terms`. The rules below suit any smooth loss with one score a row."""

    name: ClassVar[str]
    has_score_per_class: ClassVar[bool] = False  # `f` is then classes x rows
    has_tree_per_score: ClassVar[bool] = True  # or else one tree a round, whose leaves hold all scores
    starts_at_the_mean: ClassVar[bool] = False  # whether the best constant, without offsets, is the mean
    may_have_outliers: ClassVar[bool] = True  # whether a few large gradients of a regressor are likely noise
    counts_events: ClassVar[bool] = True  # whether a score with a link is the log of a rate or of odds

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        """L, dL/dF and d2L/dF2 for each row. They come together because they share their work."""
        raise NotImplementedError

    def score_count(self, classes: Classes | None) -> int:
        return len(classes.present) if classes and self.has_score_per_class else 1

    def newton_hessian(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray | None:
        """What a Newton step divides by."""
        return hessian

    def check_labels(self, info: DataInfo, column: str) -> None:
        """Raise InputError for labels outside the loss's domain."""

    def settled(self, rows: TrainingRows) -> Self:
        """With the numbers that it takes from the data."""
        return self

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        """F_0: for each score, the constant that minimises the total loss."""
        guess = self.first_guess(rows)
        if self.starts_at_the_mean and not rows.has_offset:
            return np.array([guess])
        return np.array([base_score.searched(self, self.link, guess, rows)])

    def first_guess(self, rows: TrainingRows) -> float:
        """Where the search for the base score starts."""
        return base_score.of_the_mean(self.link, rows)

    def score_scale(self, rows: TrainingRows) -> float:
        """A change in F that is neither tiny nor huge, even if a label is."""
        return (self.link == "identity" and rows.label_deviation) or 1.0

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        """A loss for which Newton's step fails answers NEWTON with another rule."""
        return asked

    def choose(self, settings: Settings, rows: TrainingRows, stops_early: bool) -> Chosen:
        step_rule = self.step_rule(settings.step_rule, rows)
        return defaults.for_boosting(settings, step_rule, rows.info.rows, stops_early)

    def largest_leaf(self, chosen: Chosen) -> float:
        """A bound on the values that the grower gives to leaves."""
        return self.largest_step() / chosen.step_size if chosen.step_rule == NEWTON else math.inf

    def largest_step(self) -> float:
        """The most that a Newton leaf adds to F."""
        return _LARGEST_LEAF.get(self.link, math.inf)

    def step(self, chosen: Chosen, rows: TrainingRows, directions: np.ndarray) -> Step:
        """`directions` are the monotone constraints, which a step that changes leaves must keep."""
        if chosen.step_rule == LINE_SEARCH:
            return LineSearchStep(chosen.step_size, self, base_score.MOST_CHANGE.get(self.link, math.inf))
        if chosen.step_rule == LEAF_SEARCH:
            guess = self.score_scale(rows) / 16
            limit = _LARGEST_LEAF.get(self.link, base_score.most_change(self.link, rows.info))
            return LeafSearchStep(chosen.step_size, self, guess, limit, directions)
        return Step(chosen.step_size)

    def rounds(self, asked: int, rows: TrainingRows) -> int:
        """With one class there is nothing to learn."""
        return 0 if len(rows.class_weights) == 1 else asked

    def scores_after(self, rounds: int, scores: np.ndarray) -> np.ndarray:
        return scores

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        """Override this in place of `terms` for a loss that reads more than one row's label."""
        f = scores if self.has_score_per_class else scores[0]
        with np.errstate(all="ignore"):  # callers check their sums
            value, gradient, hessian = self.terms(targets.label, f)
            hessian = self.newton_hessian(targets.label, f, hessian)
        return value, np.atleast_2d(gradient), None if hessian is None else np.atleast_2d(hessian)

    def value_and_gradient(self, targets: Targets, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.evaluate(targets, scores)[:2]

    @property
    def title(self) -> str:
        return type(self).__name__

    @classmethod
    def params(cls) -> dict[str, LossParam]:
        """By the name of the field."""
        return {own.name: own.metadata["param"] for own in fields(cls) if "param" in own.metadata}

    def numbers(self) -> dict[str, Any]:
        """What a saved model keeps, beside the name."""
        return {name: getattr(self, name) for name in self.params()}

    def value(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.terms(y, f)[0]

    def gradient(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.terms(y, f)[1]

    def hessian(self, y: np.ndarray, f: np.ndarray) -> np.ndarray | None:
        return self.terms(y, f)[2]
