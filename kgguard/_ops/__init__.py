"""What an operator needs of a server: probes, metrics and a log. None of them holds user text."""

from kgguard._ops.wrapper import Operations, is_fault, note

__all__ = ["Operations", "is_fault", "note"]
