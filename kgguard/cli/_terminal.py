"""Writing to a terminal. Users' text never reaches it as anything but text."""

import json
import re
import sys
from typing import Any, TextIO

from kgguard._visible import is_hidden, visible

_BEYOND_ASCII_BUT_LINES = re.compile(r"[^ -~\n]")


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON that parses to the same value, and that is as safe to print as `visible` text."""
    return _BEYOND_ASCII_BUT_LINES.sub(
        lambda match: (
            json.dumps(match[0])[1:-1].replace("\x7f", "\\u007f")
            if is_hidden(match[0])
            else match[0]
        ),
        json.dumps(value, ensure_ascii=False, indent=indent),
    )


def write(stream: TextIO, text: str) -> None:
    """Write and flush one line, as UTF-8 whatever the locale, which cron leaves unset."""
    stream.flush()
    stream.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    stream.buffer.flush()


def is_terminal(stream: TextIO | None) -> bool:
    """False also for a stream that the process was started without."""
    return stream is not None and stream.isatty()


def progress(text: str) -> None:
    """Say what is under way, if a person is watching."""
    if is_terminal(sys.stderr):
        write(sys.stderr, visible(text))


def ask_passphrase(question: str) -> str:
    """Ask without echo. The end of input gives an empty passphrase."""
    from getpass import getpass

    try:
        return getpass(question)
    except EOFError:
        return ""
