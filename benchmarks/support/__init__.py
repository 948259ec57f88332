"""What the benchmarks share: data, workspaces, and ways to measure."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The servers that the benchmarks start are those of the tests.
sys.path.append(str(ROOT / "scripts"))
