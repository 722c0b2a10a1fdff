"""The `sparkgb` command. Each subcommand is the `run` of its module, which is imported only when needed."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from sparkgb.cli.failure import describe
from sparkgb.cli.options import UsageError, parse

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    verbose = False
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        verbose = options.verbose
        with progress_on_stderr():
            import_module(f"sparkgb.cli.{options.command}").run(options)
    except KeyboardInterrupt:
        print("sparkgb: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if verbose:
            raise
        print(f"sparkgb: error: {describe(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


@contextmanager
def progress_on_stderr() -> Iterator[None]:
    log = logging.getLogger("sparkgb")
    handler, level = logging.StreamHandler(), log.level
    handler.setFormatter(logging.Formatter("sparkgb: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
