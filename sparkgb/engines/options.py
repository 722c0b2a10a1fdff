"""How to run a fit. None of this changes the model."""

from dataclasses import dataclass

AUTO, DATAFRAME, RESIDENT = ENGINES = ("auto", "dataframe", "resident")


@dataclass(frozen=True)
class Options:
    engine: str = AUTO
    workers: int | None = None
    port_range: str | None = None  # such as "40000-40099"
    timeout: float = 30.0  # seconds of silence after which a worker counts as lost
    memory_mb: int = 256
    checkpoint_dir: str | None = None
    checkpoint_interval: int = 10

    @property
    def ports(self) -> range | None:
        if not self.port_range:
            return None
        first, last = map(int, self.port_range.split("-"))
        return range(first, last + 1)
