import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

from sparkgb.core.binned import held_blocks
from sparkgb.core.binned.block_file import BlockFile
from sparkgb.core.binned.blocks import joined
from sparkgb.core.binned.held_blocks import HeldBlocks, spilled
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import train
from tests.data import as_vectors, messy, partitions_of


class Reopened:
    """Rows that go through their file between any two requests, as they do between Spark jobs."""

    batch_bytes = 2**30

    def __init__(self, path, blocks, layout):
        self._path, self._layout = path, layout
        with path.open("w+b") as file:
            BlockFile(file, layout).save(blocks)

    def broadcast(self, model):
        self._model = model

    def reduce(self, request):
        with self._path.open("r+b") as file:
            filed = BlockFile(file, self._layout)
            held = HeldBlocks(filed.blocks)
            held.broadcast(self._model)
            result = held.reduce(request)
            filed.save()
        return result


def trained_with(hold, table, settings, limit=4096):
    class Engine(LocalEngine):
        def rows(self, binner, shape):
            stored = [block for own in self.stored_blocks(binner) for block in own]
            return hold(joined(stored, binner.binning.layout, shape, limit), binner.binning.layout)

    tables, has_classes = partitions_of(table, 5), settings.loss == "logistic"
    models = [train(kind(tables, has_classes), settings).booster for kind in (Engine, LocalEngine)]
    assert models[0].to_json() == models[1].to_json()


def sparse():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 20)) * (random.random((500, 20)) < 0.2)
    return as_vectors(x, x.sum(axis=1), [True] * 500)


CASES = {
    "softmax": (messy(classes=3), {"loss": "logistic", "max_leaves": 7}),
    "validated": (messy().append_column("validation", [np.arange(600) % 4 == 0]), {}),
    "quantile leaves": (messy(), {"loss": "absolute"}),
    "sampled": (messy(), {"sample_rate": 0.5, "min_rows": 3}),
    "forest": (messy(classes=3), {"loss": "logistic", "method": "forest", "bootstrap": True}),
    "sparse": (sparse(), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_blocks_that_are_saved_after_every_request_give_the_same_model(tmp_path, case):
    table, settings = CASES[case]
    trained_with(lambda *both: Reopened(tmp_path / "rows", *both), table, Settings(rounds=3, **settings))


def test_blocks_that_are_ahead_of_the_model_are_refused(tmp_path):
    kept = []
    trained_with(
        lambda *both: kept.append(Reopened(tmp_path / "rows", *both)) or kept[0], messy(), Settings(rounds=3)
    )
    (rows,) = kept
    rows.broadcast(replace(rows._model, rounds=rows._model.rounds[:2]))
    with pytest.raises(RuntimeError, match="scores of round 3"):
        rows.reduce(Mock(compute=list))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_only_a_bounded_part_of_the_rows_is_ever_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(held_blocks, "IN_MEMORY_BYTES", 2**19)
    monkeypatch.setattr(held_blocks, "RESIDENT_BYTES", 2**20)
    monkeypatch.setattr("sparkgb.core.data.raw_blocks.RAW_BLOCK_BYTES", 2**18)
    path, mapped = tmp_path / "rows", []

    class Watched(HeldBlocks):
        def _current(self, queue):
            for block in super()._current(queue):
                lines = [
                    line for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line
                ]
                ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in lines]
                mapped.append(sum(stop - start for start, stop in ranges))
                yield block

    x = np.random.default_rng(0).normal(size=200_000)
    with path.open("w+b") as file:
        table, settings = pa.table({"x": x, "label": np.sin(x)}), Settings(rounds=2, max_depth=2)
        trained_with(
            lambda blocks, layout: Watched(spilled(blocks, BlockFile(file, layout))), table, settings
        )
    assert path.stat().st_size > 6 * 2**20 and 2**18 < max(mapped) < 2**20
