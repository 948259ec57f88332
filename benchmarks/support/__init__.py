"""What the benchmarks share: data, workspaces, and ways to measure."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
