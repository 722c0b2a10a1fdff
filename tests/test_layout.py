"""The shape of the source: see docs/architecture.md."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "sparkgb").rglob("*.py")
}
del MODULES["sparkgb"], MODULES["sparkgb.__main__"]
# Each may import those before it.
LAYERS = [
    *(
        "core.base",
        "core.exact",
        "core.data",
        "core.model",
        "core.binned",
        "core.prepare",
        "core.grow",
        "core.boost",
        "core.calibrating",
    ),
    *(
        "engines.options",
        "engines.spark",
        "engines.dataset",
        "engines.placement",
        "engines.resident",
        "engines",
    ),
    *("ml.columns", "ml.params", "ml", "plots", "mlflow", "cli"),
]


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def layer_of(module):
    return next(
        (place for place, layer in enumerate(LAYERS) if f"{module}.".startswith(f"sparkgb.{layer}.")), -1
    )


def test_imports_point_only_up_the_list():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert [module for module in graph if layer_of(module) < 0] == ["sparkgb.core"]
    assert not [(own, other) for own in graph for other in graph[own] if layer_of(other) > layer_of(own)]
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_the_core_never_imports_pyspark():
    core = (module for module in MODULES if module.startswith("sparkgb.core"))
    assert not [module for module in core if any(name.startswith("pyspark") for name in imports_of(module))]


def test_folders_stay_small():
    assert max(Counter(file.parent for file in MODULES.values() if file.stem != "__init__").values()) <= 14


def test_a_booster_loads_no_training_code_and_no_pyspark():
    script = "import sys; from sparkgb import Booster; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "pyspark" not in loaded
    assert LAYERS[max(map(layer_of, loaded))] == "core.model"
