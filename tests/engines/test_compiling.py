import gc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
from numba.core.dispatcher import Dispatcher

from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import train
from sparkgb.engines.compiling import fit_made_up_rows


def loaded_kernels():
    kernels = (one for one in gc.get_objects() if isinstance(one, Dispatcher))
    return {f"{one.py_func.__name__}{signature}" for one in kernels for signature in one.signatures}


def kernels_before_and_after_a_usual_fit():
    fit_made_up_rows()
    before = loaded_kernels()
    x = np.random.default_rng(0).normal(size=(9, 5000))
    table = pa.table({f"x{i}": column for i, column in enumerate(x)} | {"label": x[0] * x[1] > 0})
    train(LocalEngine([table], has_classes=True), Settings(loss="logistic", rounds=3, max_depth=6))
    return before, loaded_kernels()


def test_the_made_up_fit_leaves_a_usual_one_nothing_to_compile():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        before, after = fresh.submit(kernels_before_and_after_a_usual_fit).result()
    assert before
    assert after == before
