"""What a service costs or saves its clients: each figure is a ratio to the embedded gate's time."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from support.timing import median_ms
from support.workspace import Workspace

from kgguard import Guard


def ratio(act, thin, embedded, rounds):
    through, direct = median_ms([partial(act, thin), partial(act, embedded)], rounds)
    return round(through / direct, 2)


def main(folder):
    settings = {"service": {"listen": f"unix:{folder}/s"}, "server": {"log": "faults"}}
    space = Workspace(folder).init(settings)
    space.land("Mail is slow.")
    host, client, env = space.config, folder / "client.yaml", space.env
    client.write_text(f"service:\n  url: unix:{folder}/s\n")
    kg = space.command("--config")
    with subprocess.Popen([*kg, host, "service"], env=env, stderr=subprocess.PIPE) as service:
        try:
            service.stderr.readline()
            thin, embedded = (Guard(each, principal="ada", env=env) for each in (client, host))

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
