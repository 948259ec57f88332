"""SECURITY.md rests each claim on tests, by name."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
TEXT = (ROOT / "SECURITY.md").read_text()


def test_every_test_that_security_md_names_exists():
    sources = (path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    defined = {name for text in sources for name in re.findall(r"^def (test_\w+)", text, re.M)}
    named = set(re.findall(r"\btest_\w+", TEXT))
    assert named
    assert named - defined == set()


def test_every_claim_names_a_test():
    tables = re.findall(r"^\| claim \| tests \|\n\|.*\n((?:\|.*\n)+)", TEXT, re.M)
    assert tables
    assert [row for table in tables for row in table.splitlines() if "`test_" not in row] == []
