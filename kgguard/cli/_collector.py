"""When Python's garbage collector runs. The command owns the process, so it may choose."""

import gc

_USUAL = gc.get_threshold()
_SELDOM = 200_000


def for_a_command() -> None:
    """Start-up makes many objects and frees almost none, so searching them is wasted."""
    gc.set_threshold(_SELDOM)


def for_a_server() -> None:
    """Often, and never through what start-up made, so that no call meets a long pause."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
