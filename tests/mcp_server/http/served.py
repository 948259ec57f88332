"""A real `kg serve --http` process on a free loopback port."""

import json
import subprocess
import time

import httpx
from mcp_wire import HELLO, PATIENCE, request, tool_call

FACT = "Billing stores invoices in PostgreSQL."
PAY = "Payroll invoices are paid on Fridays."
SEARCH = tool_call("search_memory_facts", {"query": "invoices"})


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)


def token_for(world, name="scout", groups=("example",), **options):
    world.enrol(name, "reader", kind="agent", groups=groups)
    return world.ada.token_create(name, **options)["token"]


def facts(response):
    return [each["fact"] for each in response.json()["result"]["structuredContent"]["facts"]]


def refusals(world):
    """Who was turned away, and why."""
    entries = [e for e in world.entries() if e["operation"] == "login"]
    assert all((e["action"], e["outcome"], e["via"]) == ("auth", "deny", "http") for e in entries)
    return [(e["principal"], *e["reasons"]) for e in entries]


class Served:
    def __init__(self, world, words=("serve", "--http", "--port", 0)):
        self.process = world.spawn(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        # Past the buffer, since `communicate` would never see what that had read ahead.
        self.ready = json.loads(self.process.stderr.raw.readline())
        self.url = self.ready["url"]
        self.client = httpx.Client(timeout=PATIENCE, trust_env=False)

    def post(self, token, message=SEARCH, **more):
        headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            **({"authorization": f"Bearer {token}"} if token else {}),
            **{name.replace("_", "-"): value for name, value in more.items()},
        }
        body = message if isinstance(message, bytes) else json.dumps(message)
        return self.client.post(self.url, content=body, headers=headers)

    def get(self, path, **headers):
        return self.client.get(self.url.removesuffix("/mcp") + path, headers=headers)

    def session(self, token):
        return self.post(token, request("initialize", HELLO)).headers["mcp-session-id"]

    def stop(self):
        """Send SIGTERM. Returns its exit, and all that it printed but the routine log."""
        self.process.terminate()
        out, err = self.process.communicate(timeout=PATIENCE)
        self.printed, self.log = out + err, [json.loads(line) for line in err.splitlines()]
        unusual = [json.dumps(line).encode() for line in self.log if line["level"] != "info"]
        return self.process.returncode, out + b"\n".join(unusual)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.client.close()
        self.process.kill()
        self.process.__exit__(*failure)
