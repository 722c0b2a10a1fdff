"""A table for the sweep: skewed numbers, counts, flags, gaps and categories, with a label of each kind."""

import numpy as np
import pyarrow as pa

NUMBERS = [f"x{place}" for place in range(18)]
CATEGORIES = {"shop": 12, "product": 150}


def mixed_table(rows, seed):
    random = np.random.default_rng(seed)
    x = np.concatenate(
        [
            random.normal(size=(6, rows)),
            random.lognormal(size=(4, rows)).round(2),
            random.poisson(3, (4, rows)),
            random.random((4, rows)) < 0.2,
        ]
    )
    codes = {name: (random.random(rows) ** 2 * count).astype(int) for name, count in CATEGORIES.items()}
    signal = x[0] + np.sin(2 * x[1]) + x[2] * (x[14] - 0.5) + np.log1p(x[6]) * (x[10] > 2) - x[11] / 5
    signal += np.cos(codes["shop"] * 2.0) / 2 + np.sin(codes["product"] * 5.0) / 2
    noisy = signal + random.logistic(size=rows) * 0.7
    x[3, random.random(rows) < 0.1] = np.nan
    return pa.table(
        dict(zip(NUMBERS, x, strict=True))
        | {name: np.char.add(name, found.astype(str)) for name, found in codes.items()}
        | {
            "amount": np.exp(noisy / 3),
            "count": random.poisson(np.exp(signal / 3)) * 1.0,
            "yes": (noisy > 0.5) * 1.0,
            "grade": np.digitize(noisy, np.linspace(-2, 2.5, 9)) * 1.0,
            "weight": random.uniform(0.2, 3, rows),
            "offset": x[4] / 10,
            "held": random.random(rows) < 0.2,
        }
    )
