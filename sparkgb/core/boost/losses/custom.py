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

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        found = super().base_score(rows)
        guess, farthest = (
            base_score.of_the_mean(self.link, rows),
            base_score.most_change(self.link, rows.info),
        )
        if not guess - farthest < found[0] < guess + farthest:
            raise LossError(f"the loss {self.title} has no minimum: it keeps falling as f moves")
        return found

    def step_rule(self, asked: str, rows: TrainingRows) -> str:
        guess = 0.0 if rows.has_trees else base_score.of_the_mean(self.link, rows)
        check = CheckLoss(self.loss, base_score.score_scale(self.link, rows.info), self.link != "identity")
        suitable = rows.at(guess).reduce(check)
        return suitable if asked == NEWTON else asked


def as_objective(loss: Loss, has_classes: bool = False) -> Objective:
    return loss if isinstance(loss, Objective) else Custom(loss, "logit" if has_classes else loss.link)
