"""What a decision on an OPA server adds to a call: `python benchmarks/policy_engines.py`."""

import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from servers.opa import Opa

from kgguard import Guard

CALLS = 500


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Opa(folder / "server")
        server.start()
        stack.callback(server.kill)
        env, guards = {"KGGUARD_HOME": str(folder / "home")}, {}
        for name, settings in {"embedded": {}, "opa": server.settings()}.items():
            config = folder / f"{name}.yaml"
            graph = {"groups": ["example"], "workspace_dir": name}
            config.write_text(json.dumps({"graph": graph, **settings}))
            Guard.init(config, admin="ada", no_passphrase=True, env=env)
            guards[name] = stack.enter_context(Guard(config, env=env))
        times: dict[str, list[float]] = {name: [] for name in guards}
        for _ in range(CALLS):
            for name, guard in guards.items():
                began = time.perf_counter()
                guard.call("get_status")
                times[name].append(1000 * (time.perf_counter() - began))
    ms = {name: round(statistics.median(each), 2) for name, each in times.items()}
    print(json.dumps({"median_ms": ms, "ratio": round(ms["opa"] / ms["embedded"], 1)}))


if __name__ == "__main__":
    main()
