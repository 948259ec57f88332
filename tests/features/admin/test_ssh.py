"""Approving with a key that OpenSSH made, from its file and through an agent."""

import json
import subprocess
import tempfile

import pytest
from world import program

from kgguard import Guard
from kgguard.errors import Denied


def keygen(path, kind="ed25519", passphrase=""):
    path.parent.mkdir(exist_ok=True)
    command = [program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-f", path]
    subprocess.run(command, check=True)
    return path


def enrolled(world, **options):
    key = keygen(world.folder / ".ssh" / "id_ed25519", **options)
    world.ada.principal_add("bo", roles=["approver"], groups=["example"], public_key=f"{key}.pub")
    return key


def proposal(world, fact="Billing stores invoices in PostgreSQL."):
    return world.local.propose("example", fact)["proposed"]


def ssh_keygen_accepts_the_approval(world, key, spoil=b""):
    (entry,) = (e for e in world.entries() if e.get("statement", {}).get("meaning") == "approved")
    signers, signature = world.folder / "signers", world.folder / "signature"
    signers.write_text(f"bo {key.with_suffix('.pub').read_text()}")
    signature.write_text(entry["signature"])
    statement = json.dumps(entry["statement"], sort_keys=True, separators=(",", ":")).encode()
    verify = ["-Y", "verify", "-n", "kgguard", "-I", "bo", "-f", signers, "-s", signature]
    ran = subprocess.run(
        [program("ssh-keygen"), *verify], input=statement + spoil, capture_output=True
    )
    return ran.returncode == 0


@pytest.fixture
def agent():
    # A socket's path is short, and pytest's folders are long.
    with tempfile.TemporaryDirectory() as folder:
        command = [program("ssh-agent"), "-D", "-s", "-a", f"{folder}/agent"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            yield {"SSH_AUTH_SOCK": f"{folder}/agent"}
            process.terminate()


def ssh_add(agent, *words):
    subprocess.run([program("ssh-add"), *words], env=agent, check=True, capture_output=True)


@pytest.mark.parametrize("found_by", ["HOME", "KGGUARD_SSH_KEY"])
def test_an_approval_by_an_ssh_key_file_is_accepted_by_ssh_keygen(world, found_by):
    key = enrolled(world, passphrase="some words")
    env = {found_by: str(world.folder if found_by == "HOME" else key)}
    approve = ("workspace", "approve", proposal(world), "--as", "bo")
    assert world.kg(*approve, **env).exit == 7
    assert world.kg(*approve, **env, KGGUARD_PASSPHRASE="some words").exit == 0
    assert ssh_keygen_accepts_the_approval(world, key)
    assert not ssh_keygen_accepts_the_approval(world, key, spoil=b" ")


def test_an_approval_through_ssh_agent_is_accepted_by_ssh_keygen(world, agent):
    key = enrolled(world)
    ssh_add(agent, keygen(world.folder / "other"), key)
    key.unlink()
    with Guard(principal="bo", env={**world.env, **agent}) as bo:
        bo.approve(proposal(world))
        ssh_add(agent, "-D")
        with pytest.raises(Denied, match="ssh-add"):
            bo.approve(proposal(world, "Depot opens at nine."))
    assert ssh_keygen_accepts_the_approval(world, key)
    assert world.ada.drain(apply=True)["ingested"] == 1
    assert world.local.audit_verify()["verdict"] == "valid"


def test_another_key_in_the_agent_or_the_file_proves_nothing(world, agent):
    enrolled(world).unlink()
    other = keygen(world.folder / "other")
    ssh_add(agent, other)
    approve = ("workspace", "approve", proposal(world), "--as", "bo")
    for env in (agent, {"KGGUARD_SSH_KEY": str(other)}):
        assert world.kg(*approve, **env, HOME=str(world.folder)).exit == 7
        assert world.entries()[-1]["auth"] == "failed"


def test_only_an_ed25519_public_key_is_enrolled(world):
    private = keygen(world.folder / "ed25519")
    add = ("principal", "add", "bo", "--role", "approver", "--group", "example", "--as", "ada")
    for file in (private, f"{keygen(world.folder / 'ecdsa', 'ecdsa')}.pub"):
        assert world.kg(*add, "--public-key", file).refusal["code"] == "bad_public_key"
    assert private.read_bytes().splitlines()[3] not in world.stored_bytes()
