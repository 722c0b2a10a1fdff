"""A user's Loss as an objective. Its rules come from trying it on the rows."""

from dataclasses import dataclass

import numpy as np

from sparkgb.core.base.errors import LossError
from sparkgb.core.boost.losses import base_score
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.checking import CheckLoss
from sparkgb.core.boost.losses.loss import CUSTOM, Loss, has_hessian, user_method
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.settings import NEWTON
from sparkgb.core.data.roles import Targets
from sparkgb.core.grow.gradients import Terms


@dataclass(frozen=True)
class Custom(Objective):
    name = CUSTOM
    loss: Loss
    link: str = "identity"

    @property
    def title(self) -> str:
        return type(self.loss).__name__

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        value, gradient = (user_method(self.loss, name, y, f) for name in ("value", "gradient"))
        hessian = np.maximum(user_method(self.loss, "hessian", y, f), 0) if has_hessian(self.loss) else None
        return value, gradient, hessian

    def value_and_gradient(self, targets: Targets, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = (
            user_method(self.loss, name, targets.label, scores[0]) for name in ("value", "gradient")
        )
        return value, gradient[None]

    def first_guess(self, rows: TrainingRows) -> float:
        """The loss may be flat far from the labels, where one outlier can put their mean."""
        return rows.median if self.link == "identity" else super().first_guess(rows)

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        found = super().base_score(rows)
        mean, farthest = base_score.of_the_mean(self.link, rows), base_score.most_change(self.link, rows.info)
        if not mean - farthest < found[0] < mean + farthest:
            raise LossError(f"the loss {self.title} has no minimum: it keeps falling as f moves")
        return found

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        guess = 0.0 if rows.has_trees else self.first_guess(rows)
        check = CheckLoss(self.loss, self.score_scale(rows), self.link != "identity")
        suitable = rows.at(guess).reduce(check)
        return suitable if asked == NEWTON else asked


def as_objective(loss: Loss, has_classes: bool = False) -> Objective:
    return loss if isinstance(loss, Objective) else Custom(loss, "logit" if has_classes else loss.link)


def behave_alike(first: Loss, second: Loss) -> bool:
    """Whether two losses have the same gradients at some points. Their code cannot be compared."""
    y, f = (grid.reshape(-1) for grid in np.meshgrid([0.0, 0.5, 1.0, 30.0], [-2.0, 0.3, 1.5, 9.0]))
    with np.errstate(all="ignore"):
        one, other = (user_method(loss, "gradient", y, f) for loss in (first, second))
    return np.allclose(one, other, atol=0, equal_nan=True)
