"""ISO dates to days since 1970, as TensorFlow operations that need nothing else to run."""

import numpy as np
import tensorflow as tf

from tfregress.export.levels import strip
from tfregress.tables.cells import NO_VALUE

_ISO = (
    r"^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
    r"(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:Z|([+-])(\d\d):?(\d\d)?)?)?$"
)
# A leading zero makes a number of a part that is absent. The zone's sign goes on both its parts.
_PARTS = r"\1 \2 \3 0\4 0\5 0\6 \70\8 \70\9"


def iso_days(text: tf.Tensor, name: str, missing: tuple[str, ...] = ()) -> tf.Tensor:
    """Convert `[batch]` text such as `2024-03-01` or `2024-03-01T12:30Z`. Missing text is NaN."""
    text = strip(text)
    coded = tf.reduce_any(text[:, None] == ["", *missing], axis=1)
    absent = coded | tf.reduce_any(tf.strings.lower(text)[:, None] == sorted(NO_VALUE), axis=1)
    matches = tf.strings.regex_full_match(text, _ISO)
    spaced = tf.strings.regex_replace(tf.where(matches, text, "1970-01-01"), _ISO, _PARTS)
    numbers = tf.strings.to_number(tf.compat.v1.string_split(spaced).values, tf.float64)
    year, month, day, hour, minute, second, zone_hour, zone_minute = tf.unstack(
        tf.reshape(numbers, [-1, 8]), axis=1
    )
    days = _days_before(year, month) + day - 1
    valid = (matches & (days < _days_before(year, month + 1))) | absent
    message = f"Input {name} must be an ISO date such as 2024-03-01, or empty."
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(valid), [message])]):
        seconds = (hour - zone_hour) * 3600 + (minute - zone_minute) * 60 + second
        return tf.where(matches & ~absent, days + seconds / 86400, tf.constant(np.nan, tf.float64))


def _days_before(year: tf.Tensor, month: tf.Tensor) -> tf.Tensor:
    """Count in years that start in March, so that a leap day comes last."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * month + 2) // 5 - 719468
