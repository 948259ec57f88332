"""The benchmarks of quality, each of which can also be run alone."""

import subprocess
import sys

from support import ROOT
from support.qed import DATA

from compare.figures import require

_RECALL = ("search_recall.py", str(DATA / "qed"))
PARTS = {
    "recall": _RECALL,
    # This one downloads two models, unless they are in Hugging Face's cache.
    "recall-onnx": (*_RECALL, "--onnx", "--rerank"),
    "secrets": ("secrets_quality.py",),
    "text": ("text_quality.py",),
}


def measure(part: str) -> list[str]:
    """The lines that it prints."""
    script, *words = PARTS[part]
    command = [sys.executable, str(ROOT / "benchmarks" / script), *words]
    ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    require(ran.returncode == 0, f"{script} ended with {ran.returncode}")
    return ran.stdout.splitlines()
