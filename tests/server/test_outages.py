"""Three gateways on PostgreSQL and Neo4j, under load, while each part is killed in turn."""

import itertools
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import httpx
from mcp_server.http.served import Served, token_for
from mcp_wire import tool_call
from real_servers import running
from servers.base import free_port
from servers.neo4j import Neo4j
from servers.postgres import Postgres

from kgguard._store.schema import PLACE_BITS
from kgguard.errors import KgguardError

CLIENTS = 32
# Only so that a system that never recovers fails the test instead of hanging it.
PATIENCE = 240
HEADERS = {"accept": "application/json, text/event-stream"}


class Gateway:
    def __init__(self, machine):
        self.machine, self.port = machine, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.printed = []

    def start(self):
        self.served = Served(self.machine, ("serve", "--http", "--port", self.port))
        self.reader = threading.Thread(
            target=self.printed.extend, args=[self.served.process.stderr]
        )
        self.reader.start()

    def kill(self):
        self.served.process.kill()
        self.reader.join()
        self.served.__exit__(None, None, None)

    def is_ready(self):
        return self.served.get("/readyz").status_code == 200


class Load:
    """Each client asks each gateway in turn, and never asks the same thing twice."""

    def __init__(self, gateways, token):
        self.gateways, self.token = gateways, token
        self.answers, self.errors = {}, []
        self.answered, self.failed = Counter(), Counter()
        self.stopping = threading.Event()

    def client(self, number):
        headers = {**HEADERS, "authorization": f"Bearer {self.token}"}
        with httpx.Client(timeout=PATIENCE, trust_env=False, headers=headers) as http:
            for turn in itertools.count(number):
                at, query = turn % len(self.gateways), f"invoices, for client {number} turn {turn}"
                if (facts := self.ask(http, self.gateways[at], query)) is None:
                    self.failed[number, at] += 1
                else:
                    self.answers[query] = [each["uuid"] for each in facts]
                    self.answered[number, at] += 1
                if self.stopping.wait(0.3 if facts is None else 0.02):
                    return

    def ask(self, http, gateway, query):
        try:
            message = tool_call("search_memory_facts", {"query": query})
            response = http.post(f"{gateway.url}/mcp", json=message)
        except httpx.TransportError:
            return None
        facts = response.json().get("result", {}).get("structuredContent", {}).get("facts")
        if facts is None:
            self.errors.append(response.text)
        return facts

    @contextmanager
    def running(self):
        threads = [threading.Thread(target=self.client, args=[n]) for n in range(CLIENTS)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join()

    def until_each_client(self, counts, at):
        """Wait until every client has one more of `counts` at each of these gateways."""
        before = counts.copy()
        pairs = list(itertools.product(range(CLIENTS), at))
        until(lambda: all(counts[pair] > before[pair] for pair in pairs))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def landed(world, fact):
    try:
        return world.land(fact)
    except KgguardError:
        return None


def test_every_answer_has_its_entry_though_a_gateway_and_each_database_are_killed(make_world):
    with ExitStack() as stack:
        postgres, neo4j = (stack.enter_context(running(kind)) for kind in (Postgres, Neo4j))
        limit = {"server": {"rate_limit_per_minute": 1_000_000}}
        world = make_world(settings={**postgres.settings(), **neo4j.settings(), **limit})
        facts = [world.land("Billing stores invoices in PostgreSQL.")]
        gateways = [Gateway(world.second_gateway(f"gateway{n}")) for n in range(3)]
        load, every = Load(gateways, token_for(world)), range(3)
        for gateway in gateways:
            gateway.start()
            stack.callback(gateway.kill)

        with load.running():
            load.until_each_client(load.answered, every)
            for part, down, later in (
                (gateways[0], [0], "Sales sends invoices by post."),
                (postgres, every, "Payroll pays invoices on Fridays."),
                (neo4j, every, "Legal keeps invoices for ten years."),
            ):
                part.kill()
                load.until_each_client(load.failed, down)
                if part is gateways[0]:
                    load.until_each_client(load.answered, [1, 2])
                else:
                    until(lambda: not any(gateway.is_ready() for gateway in gateways))
                # With the graph down this commits, and a gateway must bring the graph up to date.
                meanwhile = landed(world, later)
                assert (meanwhile is None) == (part is postgres)
                part.start()
                facts.append(meanwhile or world.land(later))
                load.until_each_client(load.answered, every)
                until(lambda: all(gateway.is_ready() for gateway in gateways))

        entries = world.entries()
        recorded = {
            body.decode(): entries[place >> PLACE_BITS]
            for place, body in world.sql("SELECT place, body FROM content WHERE kind = 'query'")
        }
        assert len(load.answers) >= 4 * 3 * CLIENTS
        for query, ids in load.answers.items():
            entry = recorded[query]
            assert (entry["principal"], entry["outcome"]) == ("scout", "allow")
            assert ids and sorted(ids) == sorted(entry["ids"])
        assert set(facts) in [set(ids) for ids in load.answers.values()]
        assert world.ada.audit_verify()["verdict"] == "valid"
        assert world.ada.drift()["drift"] == []
        said = "".join(load.errors) + "".join(b"".join(g.printed).decode() for g in gateways)
        assert load.errors
        for private in (postgres.password, neo4j.password, load.token, "invoices", "Traceback"):
            assert private not in said
        print(
            f"{len(load.answers)} answers, {load.failed.total()} failures, {len(entries)} entries"
        )
