"""Boosting as a textbook states it: raw values, floats, every split tried, one leaf at a time."""

import numpy as np


def best_split(x, residual, hessian, reg_lambda):
    def score(rows):
        return residual[rows].sum() ** 2 / (hessian[rows].sum() + reg_lambda)

    best = (1e-10, None)
    for column in x.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for left in (column <= value, (column <= value) | missing)[: 1 + missing.any()]:
                if not left.all():
                    gain = score(left) + score(~left) - score(slice(None))
                    best = (gain, left) if gain > best[0] + 1e-10 else best
    return best


def tree_leaves(x, residual, hessian, depth, most_leaves=np.inf, reg_lambda=0.0):
    """The rows of each leaf, grown best first."""

    def leaf(rows, level):
        gain, left = (
            best_split(x[rows], residual[rows], hessian[rows], reg_lambda) if level < depth else (0, None)
        )
        return gain, left, rows, level

    leaves = [leaf(np.arange(len(x)), 0)]
    while len(leaves) < most_leaves and any(left is not None for _, left, _, _ in leaves):
        _, left, rows, level = leaves.pop(int(np.argmax([gain for gain, *_ in leaves])))
        leaves += [leaf(rows[left], level + 1), leaf(rows[~left], level + 1)]
    return [rows for _, _, rows, _ in leaves]


def minimise(slope, low=-100.0, high=100.0):
    for _ in range(200):
        middle = (low + high) / 2
        low, high = (middle, high) if slope(middle) < 0 else (low, middle)
    return high


def friedman(x, y, gradient, start, rounds, depth, step_size):
    """The scores of the training rows, and each tree's weight."""
    scores, weights = np.full(len(y), start), []
    for _ in range(rounds):
        residual, tree = -gradient(y, scores), np.zeros(len(y))
        for rows in tree_leaves(x, residual, np.ones(len(y)), depth):
            tree[rows] = residual[rows].mean()
        rho = minimise(lambda rho: gradient(y, scores + rho * tree) @ tree, low=0.0)  # noqa: B023
        scores = scores + step_size * rho * tree
        weights.append(step_size * rho)
    return scores, weights


def newton_logistic(x, y, rounds, depth, step_size, reg_lambda, most_leaves=np.inf):
    scores = np.full(len(y), np.log(y.mean() / (1 - y.mean())))
    for _ in range(rounds):
        p = 1 / (1 + np.exp(-scores))
        residual, hessian = y - p, p * (1 - p)
        for rows in tree_leaves(x, residual, hessian, depth, most_leaves, reg_lambda):
            scores[rows] += step_size * residual[rows].sum() / (hessian[rows].sum() + reg_lambda)
    return scores
