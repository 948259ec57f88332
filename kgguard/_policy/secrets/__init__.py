"""Find credentials, account numbers and personal data in text, through common disguises."""

from kgguard._policy.secrets._base import compile_patterns
from kgguard._policy.secrets._pipeline import Scan, scan, scan_value

__all__ = ["Scan", "compile_patterns", "scan", "scan_value"]
