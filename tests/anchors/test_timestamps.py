"""RFC 3161 timestamps, against `openssl ts`."""

import random
import subprocess
from pathlib import Path

import pytest
from anchors.servers import Authority, configure, run, serving

from kgguard._anchors.timestamp import read_roots, stamped_at


def test_openssl_accepts_each_token_for_its_cosigned_checkpoint(witnessed, litewitness, authority):
    audit = {"timestamp": authority.setting, "checkpoint_dir": "copies"}
    configure(witnessed, witnesses=[litewitness.setting], **audit)
    sent = witnessed.ada.witness()
    assert len(sent["files"]) == 2
    for path in map(Path, sent["files"]):
        check = ["ts", "-verify", "-in", path.with_suffix(".tsr"), "-CAfile", authority.root]
        assert b"OK" in run("openssl", *check, "-data", path)
        with pytest.raises(subprocess.CalledProcessError):
            run("openssl", *check, "-data", witnessed.config)
    report = witnessed.ada.audit_verify()
    assert report["timestamp"] == {"size": sent["size"], "time": sent["timestamp"]}


def test_a_timestamp_alone_is_not_a_witness(world, authority):
    configure(world, timestamp=authority.setting)
    world.ada.witness()
    report = world.ada.audit_verify()
    assert report["timestamp"] and report["assurance"] == "local"


def test_a_token_from_another_authority_is_not_kept(world, authority, tmp_path):
    configure(world, timestamp={**authority.setting, "certificate": str(Authority(tmp_path).root)})
    assert world.kg("audit", "witness").refusal["code"] == "bad_timestamp"
    assert not list(world.workspace.glob("anchors/*.tsr"))


def test_a_token_for_the_same_bytes_but_another_request_is_not_kept(world, authority):
    def other_nonce(request, query):
        # The query ends with its nonce, and then three bytes that ask for the certificate.
        return authority.answer(request, query[:-4] + bytes([query[-4] ^ 1]) + query[-3:])

    with serving(other_nonce) as url:
        configure(world, timestamp={**authority.setting, "url": url})
        assert world.kg("audit", "witness").refusal["code"] == "bad_timestamp"


def test_a_token_moved_to_a_later_checkpoint_does_not_date_it(world, authority):
    configure(world, timestamp=authority.setting)
    first, second = world.ada.witness(), world.ada.witness()
    old, new = (Path(each["files"][0]).with_suffix(".tsr") for each in (first, second))
    new.write_bytes(old.read_bytes())
    report = world.ada.audit_verify()
    assert report["timestamp"]["size"] == first["size"]
    assert "is not valid" in report["warnings"][0]


def test_a_damaged_token_never_gives_another_time(world, authority):
    configure(world, timestamp=authority.setting)
    path = Path(world.ada.witness()["files"][0])
    data, token = path.read_bytes(), path.with_suffix(".tsr").read_bytes()
    roots, rng = read_roots(authority.root), random.Random(0)
    times = set()
    for place in range(len(token)):
        assert stamped_at(token[:place], data, roots) is None
        changed = bytearray(token)
        changed[place] ^= 1 << rng.randrange(8)
        times.add(stamped_at(bytes(changed), data, roots))
    assert times - {stamped_at(token, data, roots)} == {None}


def test_a_file_that_is_no_certificate_is_named(world, authority):
    configure(world, timestamp={**authority.setting, "certificate": "kgguard.yaml"})
    ran = world.kg("audit", "witness")
    assert ran.exit == 2 and "no PEM certificate" in ran.refusal["error"]
    assert "no PEM certificate" in world.ada.audit_verify()["warnings"][0]
