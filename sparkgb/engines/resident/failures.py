"""Why a launch ends early. Failures cross processes as text: Spark would retry and bury a raised one."""

from sparkgb.core.base import errors


class LinkLost(Exception):
    """The launch cannot go on, but another one may."""


class Unreachable(LinkLost):
    """A link could not be made in the first place."""

    is_among_workers = False


class PeerUnreachable(Unreachable):
    """The workers reached their coordinator, but not each other."""

    is_among_workers = True


class TooFew(LinkLost):
    """The workers that came in time do not have all partitions."""


class OtherRows(LinkLost):
    """The workers' rows do not add up to the fingerprint."""


class CannotGoOn(Exception):
    """The `dataframe` engine has to take over. A refusal is for want of something, and not for a fault."""

    def __init__(self, reason: str, is_refusal: bool) -> None:
        super().__init__(reason)
        self.is_refusal = is_refusal


_KINDS = {kind.__name__: kind for kind in (LinkLost, Unreachable, PeerUnreachable, TooFew, OtherRows)}


def describe(error: Exception) -> str:
    if isinstance(error, LinkLost | errors.SparkGBError):
        return errors.describe(error)
    return f"{LinkLost.__name__}:a worker failed with {type(error).__name__}: {str(error)[-300:]}"


def rebuild(text: str) -> Exception:
    name, _, message = text.partition(":")
    return _KINDS[name](message) if name in _KINDS else errors.rebuild(text)
