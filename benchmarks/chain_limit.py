"""How many entries a second one chain on PostgreSQL takes, and what a log per tenant adds.

Usage: python benchmarks/chain_limit.py [--seconds 8] [--callers 32]

Each gateway is a process. The floor, measured in the same run, is one client that commits one row
at a time. It needs PostgreSQL: `scripts/services install postgresql`.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from servers.postgres import Postgres
from support.workspace import Workspace

from kgguard._store.append import Draft

READ = {"principal": "local", "auth": "none", "via": "library", "action": "read"}


def repeat(work: Callable[[], object], start: float, end: float) -> int:
    time.sleep(max(start - time.time(), 0))
    done = 0
    while time.time() < end:
        work()
        done += 1
    return done


def gateway(space: Workspace, work: str, callers: int, start: float, end: float) -> int:
    with space.guard() as guard, ThreadPoolExecutor(callers) as pool:
        fact = guard.ask("invoices")["facts"][0]["uuid"]
        draft = {**READ, "operation": "edge", "group": "example", "ids": [fact]}
        one = {
            "appends": lambda: guard._workspace.ledger.record([Draft(**draft)], None),
            "reads": lambda: guard.edge(fact),
        }[work]
        return sum(pool.map(lambda _: repeat(one, start, end), range(callers)))


def tenant(folder: Path, server: Postgres) -> Workspace:
    space = Workspace(folder).init(server.settings(folder.name))
    space.land("Billing stores invoices.")
    return space


def rate(logs: list[Workspace], work: str, callers: int, seconds: float) -> int:
    start = time.time() + 3 + len(logs)
    jobs = [(each, work, max(callers // len(logs), 1), start, start + seconds) for each in logs]
    with multiprocessing.get_context("spawn").Pool(len(logs)) as pool:
        return round(sum(pool.starmap(gateway, jobs, chunksize=1)) / seconds)


def floor(server: Postgres, seconds: float) -> int:
    with psycopg.connect(server.url, autocommit=True) as db:
        db.execute("CREATE TABLE floor (body bytea)")
        row, now = (bytes(600),), time.time()
        done = repeat(lambda: db.execute("INSERT INTO floor VALUES (%s)", row), now, now + seconds)
    return round(done / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--callers", type=int, default=32)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as work_folder:
        server = Postgres(Path(data))
        server.start()
        try:
            one, two = (tenant(Path(work_folder, name), server) for name in ("one", "two"))
            print(json.dumps({"floor": floor(server, asked.seconds)}), flush=True)
            for name, logs, callers in (
                ("1 gateway, 1 caller", [one], 1),
                ("1 gateway", [one], asked.callers),
                ("2 gateways", [one] * 2, asked.callers),
                ("3 gateways", [one] * 3, asked.callers),
                ("2 gateways, a log each", [one, two], asked.callers),
            ):
                rates = {w: rate(logs, w, callers, asked.seconds) for w in ("appends", "reads")}
                print(json.dumps({"layout": name, **rates}), flush=True)
            with one.guard() as guard:
                print(json.dumps({"verdict": guard.audit_verify()["verdict"]}))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
