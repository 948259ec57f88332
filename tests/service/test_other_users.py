"""The service and its clients as three real OS users, who need no accounts."""

import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from kernel.samples import FACT
from shared_data import ROOT


def unavailable(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class User:
    def __init__(self, uid, top, python):
        self.uid, self.folder, self.python = uid, top / str(uid), python
        self.folder.mkdir(0o700)
        os.chown(self.folder, uid, uid)
        libraries = os.pathsep.join([str(top / "code"), str(top / "libraries")])
        env = {"HOME": str(self.folder), "PYTHONPATH": libraries, "USER": "root"}
        self.options = {"user": uid, "group": uid, "extra_groups": [], "cwd": self.folder}
        self.options |= {"env": {**env, "GRAPHITI_TELEMETRY_ENABLED": "false"}, "text": True}

    def run(self, *words):
        return subprocess.run([self.python, *words], capture_output=True, **self.options)

    def kg(self, *words, exit=0):
        ran = self.run("-m", "kgguard", *words)
        assert ran.returncode == exit, ran.stderr
        return json.loads(ran.stdout or ran.stderr)

    def write(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)
        os.chown(self.folder / name, self.uid, self.uid)


@pytest.fixture
def users():
    if os.geteuid():
        unavailable("only root can run processes as other users")
    taken = {each.pw_uid for each in pwd.getpwall()}
    uids = [uid for uid in range(61_000, 61_100) if uid not in taken][:3]
    with tempfile.TemporaryDirectory() as folder:
        (top := Path(folder)).chmod(0o755)
        shutil.copytree(ROOT / "kgguard", top / "code" / "kgguard")
        libraries = Path(sysconfig.get_path("purelib"))
        if all(each.stat().st_mode & stat.S_IXOTH for each in (libraries, *libraries.parents)):
            (top / "libraries").symlink_to(libraries)
        else:
            shutil.copytree(libraries, top / "libraries", copy_function=link_or_copy)
        made = [User(uid, top, sys.executable) for uid in uids]
        # This interpreter may be in a home that they cannot enter.
        for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
            for each in made:
                each.python = python
            try:
                if made[0].run("-c", "import kgguard.config").returncode == 0:
                    break
            except OSError:
                continue
        else:
            unavailable("other users can run no Python of this version with these packages")
        yield made


def test_a_second_user_works_within_their_role_and_cannot_open_the_ledger_graph_or_key(users):
    holder, agent, ada = users
    # Others may enter the service's folder, to reach its socket.
    holder.folder.chmod(0o755)
    url, workspace = f"unix:{holder.folder}/kg.sock", holder.folder / "workspace"
    holder.kg(
        "init", "--group", "example", "--group", "finance", "--admin", "ada", "--no-passphrase"
    )
    holder.write("kgguard.yaml", f"service:\n  listen: {url}\n")
    trust = json.dumps(holder.kg("audit", "trust"))
    for user in (agent, ada):
        user.write("kgguard.yaml", f"service:\n  url: {url}\n  trust: trust.json\n")
        user.write("trust.json", trust)
    ada.write("new.pub", ada.kg("key", "new", "ada", "--no-passphrase")["public_key"])
    ada.write("scout.pub", agent.kg("key", "new", "scout", "--no-passphrase")["public_key"])
    holder.write("ada.pub", (ada.folder / "new.pub").read_text())
    holder.kg("principal", "add", "spare", "--role", "admin", "--group", "*", "--no-passphrase")
    holder.kg("key", "rotate", "--public-key", "ada.pub", "--as", "ada")

    command = [holder.python, "-m", "kgguard", "service"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **holder.options) as service:
        try:
            assert json.loads(service.stderr.readline()).get("url") == url
            roles = ("--role", "reader", "--role", "proposer", "--group", "example")
            ada.kg(
                "principal", "add", "scout", *roles, "--kind", "agent", "--public-key", "scout.pub"
            )
            proposal = agent.kg("propose", "example", FACT, "--as", "scout")["proposed"]
            agent.kg("workspace", "approve", proposal, "--as", "scout", exit=7)
            agent.kg("workspace", "approve", proposal, "--as", "ada", exit=7)
            agent.kg("backup", "--output", "stolen.db", "--as", "scout", exit=7)
            # With a group closed, a key that has no passphrase is used only by name.
            ada.kg("workspace", "approve", proposal, exit=7)
            approved = ada.kg("workspace", "approve", proposal, "--drain", "--as", "ada")
            assert approved["drain"]["ingested"] == 1
            assert agent.kg("ask", "invoices", "--as", "scout")["facts"][0]["fact"] == FACT
            assert agent.kg("ask", "invoices")["facts"][0]["fact"] == FACT
            agent.kg("ask", "invoices", "finance", "--as", "scout", exit=7)
            agent.kg("ask", "invoices", "finance", exit=7)

            for name in ("audit.db", "graph.ladybug", "log.key"):
                assert (workspace / name).exists()
                tried = agent.run("-c", f"open({str(workspace / name)!r})")
                assert "PermissionError" in tried.stderr
            refusal = ada.kg("ingest", str(workspace / "log.key"), "--as", "ada", exit=2)
            assert refusal["error"].startswith("cannot read")
            ada.kg("export", "--output", str(workspace / "audit.db"), "--as", "ada", exit=2)

            entries = ada.kg("audit", "log", "--limit", "0", "--as", "ada")["entries"]
            seen = {(each["principal"], each["operation"], each["os_user"]) for each in entries}
            assert seen >= {
                ("scout", "propose", f"uid:{agent.uid}"),
                ("local", "ask", f"uid:{agent.uid}"),
                ("ada", "login", f"uid:{agent.uid}"),
                ("ada", "approve", f"uid:{ada.uid}"),
            }
            assert agent.kg("audit", "verify")["assurance"] == "separated"
            assert holder.kg("audit", "verify")["assurance"] == "local"
            workspace.chmod(0o755)
            assert agent.kg("audit", "verify")["assurance"] == "local"
        finally:
            service.terminate()
    assert service.returncode == 0
