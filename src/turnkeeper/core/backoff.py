"""Exponential backoff."""


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Seconds to wait after this many failures in a row: `first` after one, and twice as long each time."""
    return min(first * 2.0 ** min(failures - 1, 30), longest)
