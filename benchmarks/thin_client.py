"""What a service costs or saves its clients: each figure is a ratio to the embedded gate's time."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from kgguard import Guard


def ratio(act, thin, embedded, rounds):
    """The two take turns, so that a noisy machine slows both alike."""
    times = [[], []]
    for _ in range(rounds):
        for side, taken in zip((thin, embedded), times, strict=True):
            began = perf_counter()
            act(side)
            taken.append(perf_counter() - began)
    return round(median(times[0]) / median(times[1]), 2)


def main(folder):
    host, client = folder / "kgguard.yaml", folder / "client.yaml"
    env = {**os.environ, "KGGUARD_HOME": str(folder / "home")}
    Guard.init(host, admin="ada", groups=["example"], no_passphrase=True, env=env)
    host.write_text(
        f"{host.read_text()}service:\n  listen: unix:{folder}/s\nserver:\n  log: faults\n"
    )
    client.write_text(f"service:\n  url: unix:{folder}/s\n")
    kg = [sys.executable, "-m", "kgguard", "--config"]
    with subprocess.Popen([*kg, host, "service"], env=env, stderr=subprocess.PIPE) as service:
        try:
            service.stderr.readline()
            thin, embedded = (Guard(each, principal="ada", env=env) for each in (client, host))
            thin.approve(Guard(client, env=env).propose("example", "Mail is slow.")["proposed"])
            thin.drain(apply=True)

            def command(config):
                subprocess.run(
                    [*kg, config, "ask", "mail"], env=env, capture_output=True, check=True
                )

            figures = {
                "kg ask, from start to exit": ratio(command, client, host, 5),
                "ask in a running process": ratio(lambda g: g.ask("mail"), thin, embedded, 200),
            }
            print(json.dumps(figures))
        finally:
            service.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
