"""Waits that a signal can end.

The kernel may hand a signal to any thread, and Python runs the handler only on the main one, when
that next wakes. So a wait that SIGTERM or Ctrl-C should end is made in short intervals.
"""

import math
import time
from collections.abc import Iterator

_SPELL_SECONDS = 0.1


def wait_intervals(seconds: float = math.inf) -> Iterator[float]:
    """The timeout for each wait in turn, until `seconds` have passed."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        yield min(left, _SPELL_SECONDS)
