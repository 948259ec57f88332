"""What a decision on an OPA server adds to a call: `python benchmarks/policy_engines.py`."""

import json
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from servers.opa import Opa
from support.timing import median_ms
from support.workspace import Workspace

CALLS = 500


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Opa(folder / "server")
        server.start()
        stack.callback(server.kill)
        engines = {"embedded": {}, "opa": server.settings()}
        spaces = [Workspace(folder / name).init(settings) for name, settings in engines.items()]
        guards = [stack.enter_context(space.guard()) for space in spaces]
        times = median_ms([partial(guard.call, "get_status") for guard in guards], CALLS)
    ms = {name: round(each, 2) for name, each in zip(engines, times, strict=True)}
    print(json.dumps({"median_ms": ms, "ratio": round(ms["opa"] / ms["embedded"], 1)}))


if __name__ == "__main__":
    main()
