"""Whether a match is strong enough to count as an answer.

The figures were chosen on the even-numbered questions of benchmarks/unknown_answers.py.
"""

import math

# Chance matches get stronger as a group grows, up to about this many facts.
LARGE_GROUP = 700
_SHARE_OF_WORDS, _FOR_EACH_TENFOLD = 0.05, 0.14
_COSINE = 0.35


def least_score(facts: int, cosine_weight: float) -> float:
    """The index score that a match needs. A keyword search gives the cosine no weight."""
    tenfolds = math.log10(min(max(facts, 1), LARGE_GROUP))
    return _SHARE_OF_WORDS + _FOR_EACH_TENFOLD * tenfolds + _COSINE * cosine_weight


def verdict(found: object) -> dict[str, str]:
    """The `answer` key of a result: "found" if this is true, or else "unknown"."""
    return {"answer": "found" if found else "unknown"}
