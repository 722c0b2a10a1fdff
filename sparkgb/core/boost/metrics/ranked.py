"""The metrics of a ranking."""

import numpy as np

from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.boost.ranking.queries import Ranking
from sparkgb.core.data.roles import Targets
from sparkgb.core.model.booster import RANKING


class RankingMetric(Metric):
    tasks, higher_is_better = (RANKING,), True

    @staticmethod
    def of(ranking: Ranking, cutoff: int) -> np.ndarray:
        """By query."""
        raise NotImplementedError

    def errors(self, targets: Targets, scores: np.ndarray) -> np.ndarray:
        ranking = Ranking(targets, scores[0])
        return ranking.at_first_rows(self.of(ranking, self.cutoff))


class Ndcg(RankingMetric):
    name = "ndcg@K"

    @staticmethod
    def of(ranking: Ranking, cutoff: int) -> np.ndarray:
        return ranking.ndcg(cutoff)


class MeanAveragePrecision(RankingMetric):
    name = "map@K"

    @staticmethod
    def of(ranking: Ranking, cutoff: int) -> np.ndarray:
        return ranking.average_precision(cutoff)
