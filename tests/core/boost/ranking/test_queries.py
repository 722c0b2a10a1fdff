"""The metrics and the lambdas, against their definitions."""

from itertools import combinations, permutations

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import average_precision_score, ndcg_score

from sparkgb.core.boost.ranking.lambdamart import NEAR, LambdaRank
from sparkgb.core.boost.ranking.queries import Ranking
from sparkgb.core.data.roles import Targets


def queries(sizes, seed, digits=9):
    random = np.random.default_rng(seed)
    starts = np.cumsum([0, *sizes])
    label = np.concatenate([np.sort(random.integers(0, 4, size)) * 1.0 for size in sizes])
    scores = random.normal(size=starts[-1]).round(digits)
    return (
        Targets(label, query_starts=starts),
        scores,
        [slice(*ends) for ends in zip(starts, starts[1:], strict=False)],
    )


@pytest.mark.parametrize("digits", [0, 9])
@pytest.mark.parametrize("cutoff", [1, 10, 10**8])
def test_ndcg_is_scikit_learns_with_or_without_ties(digits, cutoff):
    targets, scores, parts = queries([5, 128, 129, 700, 17], 0, digits)
    expected = [ndcg_score([2 ** targets.label[own] - 1], [scores[own]], k=cutoff) for own in parts]
    assert Ranking(targets, scores).ndcg(cutoff) == approx(expected)


def test_each_query_is_sorted_and_its_ties_mix_the_labels():
    targets, scores, parts = queries([1, 2, 3, 127, 128, 257, 1000], 1, digits=0)
    ranking = Ranking(targets, scores)
    for own in parts:
        assert sorted(ranking.order[own]) == list(range(own.start, own.stop))
        assert ranking.scores[own].tolist() == sorted(scores[own], reverse=True)
    assert set(targets.label[Ranking(targets, scores * 0).order[parts[-1]][:8]]) == {0, 1, 2, 3}


def test_average_precision_without_a_cutoff_is_scikit_learns():
    targets, scores, parts = queries([9, 300], 2)
    expected = [average_precision_score(targets.label[own] > 0, scores[own]) for own in parts]
    assert Ranking(targets, scores).average_precision(1000) == approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_with_ties_is_the_mean_over_their_orders(seed):
    targets, scores, _ = queries([6], seed, digits=0)
    relevant, found = targets.label > 1, []
    for order in permutations(range(6)):
        top = relevant[sorted(order, key=lambda row: -scores[row])][:4]
        found.append((top * top.cumsum() / np.arange(1, 5)).sum() / min(relevant.sum(), 4))
    assert Ranking(targets._replace(label=relevant * 1.0), scores).average_precision(4) == approx(
        [np.mean(found)]
    )


def test_a_query_without_a_relevant_row_scores_one():
    ranking = Ranking(Targets(np.array([0.0, 0, 0, 2]), query_starts=np.array([0, 2, 3, 4])), np.arange(4.0))
    assert ranking.ndcg(3).tolist() == ranking.average_precision(3).tolist() == [1, 1, 1]


def pair_weights(label, scores, truncation):
    """For each better and worse row: what a swap does to the NDCG, over the distance of their scores."""
    order, gains = Ranking(Targets(label, query_starts=np.array([0, len(label)])), scores).order, 2**label - 1
    discounts = 1 / np.log2(np.arange(len(label)) + 2)
    best = (np.sort(gains)[::-1] * discounts)[:truncation].sum()
    for first, second in combinations(range(len(label)), 2):
        better, worse = sorted(order[[first, second]], key=lambda row: -gains[row])
        if first < truncation and gains[better] > gains[worse]:
            change = (gains[better] - gains[worse]) * (discounts[first] - discounts[second]) / best
            yield better, worse, change / (NEAR + abs(scores[better] - scores[worse]))


@pytest.mark.parametrize(("truncation", "spread"), [(30, 1), (3, 1), (30, 0), (30, 300)])
def test_the_lambdas_are_the_derivatives_of_a_weighted_loss_on_pairs(truncation, spread):
    targets, scores, parts = queries([1, 2, 12, 40], 3)
    scores *= spread
    targets.label[1:3] = 0, 2
    _, gradient, hessian = LambdaRank(truncation).evaluate(targets, scores[None])
    for own in parts[1:]:
        better, worse, weight = map(
            np.array, zip(*pair_weights(targets.label[own], scores[own], truncation), strict=True)
        )

        def loss(f):
            return (weight * np.logaddexp(0, f[worse] - f[better])).sum()  # noqa: B023

        f, steps = scores[own], 1e-3 * np.eye(own.stop - own.start)
        slope = np.array([loss(f + step) - loss(f - step) for step in steps]) / 2e-3
        curve = np.array([loss(f + step) - 2 * loss(f) + loss(f - step) for step in steps]) / 1e-6
        size = 2 * (weight * np.exp(-np.logaddexp(0, f[better] - f[worse]))).sum()
        factor = np.log2(1 + size) / size if size > 1e-9 else 1
        assert gradient[0, own] == approx(factor * slope, abs=1e-6)
        assert hessian[0, own] == approx(factor * curve, abs=1e-5)
    assert gradient[0, 0] == hessian[0, 0] == 0
