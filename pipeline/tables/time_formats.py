"""The named formats of a time column, and what the size of a numeric time says about it."""

import re
from collections.abc import Sequence

ELAPSED = "elapsed"
ELAPSED_MS = "elapsed_ms"
CALENDAR = "calendar"
EXCEL = "excel"
DAY_FIRST = "day_first"
MONTH_FIRST = "month_first"
NAMED = (ELAPSED, ELAPSED_MS, CALENDAR, EXCEL, DAY_FIRST, MONTH_FIRST)

# From 1990 to 2050, in each way of writing a date as one number.
EPOCH = (631_152_000, 2_524_608_000)
SCALES = (1, 1e3, 1e6, 1e9)
_RANGES = {EXCEL: (32_874, 54_789), "%Y%m%d": (19_900_101, 20_500_101), "%Y%m%d%H%M%S": (1.99e13, 2.05e13)}


def is_calendar(format: str | None) -> bool:
    return format not in (None, ELAPSED, ELAPSED_MS)


def iso_pattern(cell: str) -> str | None:
    """The strptime pattern of an ISO stamp, by which a whole column like it can be read quickly."""
    match = re.fullmatch(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?", cell)
    if not match:
        return None
    fraction = f"%.{len(match[2]) - 1}f" if len(match[2] or "") in (4, 7, 10) else "%.f" if match[2] else ""
    return f"%Y-%m-%d{match[1]}%H:%M:%S{fraction}{'%#z' if match[3] else ''}"


def epoch_scale(value: float) -> float:
    """Units to the second if `value` is a recent epoch time in s, ms, µs or ns, or else 0."""
    return next((scale for scale in SCALES if EPOCH[0] <= value / scale <= EPOCH[1]), 0)


def numeric_format(low: float, middle: float, high: float) -> str:
    """The format of a column of numbers with this first percentile, median and maximum."""
    if epoch_scale(middle) and epoch_scale(low) == epoch_scale(middle):
        return CALENDAR
    return next((name for name, (start, end) in _RANGES.items() if start <= low and high <= end), ELAPSED)


def sample_format(cells: Sequence[str]) -> str:
    """A guess from a column's first filled cells, for planning. All that is not numbers counts as `calendar`."""
    plain = (re.sub(r"[.,]\d{1,2}$|[\s,']", "", cell) for cell in cells)
    numbers = sorted(float(cell) for cell in plain if re.fullmatch(r"-?\d+(\.\d+)?([eE]\+?\d+)?", cell))
    if 2 * len(numbers) <= len(cells):
        return CALENDAR
    return numeric_format(numbers[len(numbers) // 100], numbers[len(numbers) // 2], numbers[-1])
