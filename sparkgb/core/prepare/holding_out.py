"""The rows for trial fits, with some of them held out. A large table is sampled."""

from sparkgb.core.data.roles import GROUP
from sparkgb.core.prepare.counting import NoRowsError
from sparkgb.core.prepare.ids.repeats import FEWEST_ROWS
from sparkgb.core.prepare.preparation import Prepared
from sparkgb.core.prepare.row_views import Sampled

_HELD_OUT = 0.2
_TRIAL_ROWS = 200_000  # of a large table, unless that is less than the next
_LEAST_SHARE = 0.1


def trial_rows(prepared: Prepared, seed: int) -> Prepared | str:
    """Or else why there are none. The user's validation rows are the held-out ones, if there are any."""
    rows, validation_rows = prepared.info.rows, prepared.info.validation_rows
    share = min(max(_TRIAL_ROWS / rows, _LEAST_SHARE), 1.0)
    shares = share * (1 - _HELD_OUT), share * _HELD_OUT, 1.0
    if validation_rows:
        shares = share, 0.0, max(share * rows, _TRIAL_ROWS) / validation_rows
    found = prepared
    if min(shares[0], shares[2]) < 1 and prepared.repeats.distinct >= FEWEST_ROWS:
        try:
            found = prepared.viewed(Sampled(prepared.repeats.dealer, seed, *shares))
        except NoRowsError:
            return f"there are too few {'queries' if GROUP in prepared.source.names else 'rows'} to split"
    elif not validation_rows:
        return f"fewer than {FEWEST_ROWS} rows differ in their features"
    if found.classes and sum(map(bool, found.class_totals(found.classes, is_validation=True))) < 2:
        return "the held-out rows have fewer than two classes"
    return found
