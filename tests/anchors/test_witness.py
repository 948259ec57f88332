"""`kg audit witness`, against litewitness."""

import json
import re
import shlex
import shutil
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from anchors.servers import LiteWitness, configure, run, serving, witness_vkey
from store.insider import Insider

from kgguard._anchors.files import latest_witnessed
from kgguard.audit._note import Checkpoint, cosigned
from kgguard.errors import Denied, Failed, Tampered


def stored(result):
    return Checkpoint.parse(Path(result["files"][0]).read_text())


def test_the_witness_cosigns_a_checkpoint_that_covers_the_request(witnessed, litewitness):
    for more in (0, 0, 5):
        for _ in range(more):
            witnessed.local.pending()
        ran = witnessed.kg("audit", "witness", "--as", "ada")
        assert ran.exit == 0, ran.stderr
        note, last = stored(ran.json), witnessed.entries()[-1]
        assert (last["operation"], last["seq"] + 1) == ("witness", note.size)
        assert [each.name for each in cosigned(note, [litewitness.vkey])] == [litewitness.name]
        assert latest_witnessed(witnessed.workspace, note.origin) == note
        assert witnessed.kg("audit", "verify", "--since", ran.json["files"][0]).exit == 0
    assert latest_witnessed(witnessed.workspace, "kgguard/another") is None


def test_verify_reports_the_assurance_and_the_tail_that_is_not_witnessed(witnessed, litewitness):
    before = witnessed.ada.audit_verify()
    assert (before["assurance"], before["unwitnessed"]) == ("local", before["entries"])
    sent = witnessed.ada.witness()
    for _ in range(3):
        witnessed.local.pending(["example"])
    after = witnessed.ada.audit_verify()
    assert after["assurance"] == "witnessed"
    assert (after["witnessed"], after["unwitnessed"]) == (sent["size"], 3)
    assert after["witnesses"] == [{**sent["witnesses"][0], "size": sent["size"]}]


def test_with_a_trust_file_only_its_witnesses_count(witnessed, litewitness):
    witnessed.ada.witness()
    root, trust = witnessed.ada.trust_root(), witnessed.folder / "trust.json"
    for vkeys, exit_code, assurance in (
        ([litewitness.vkey], 0, "witnessed"),
        ([witness_vkey(litewitness.name)], 0, "local"),
        ([], 0, "local"),
        ([root["vkey"]], 9, None),
    ):
        trust.write_text(json.dumps({**root, "witnesses": vkeys}))
        ran = witnessed.kg("audit", "verify", "--trust", trust)
        assert (ran.exit, ran.json["assurance"]) == (exit_code, assurance)


def forget(world):
    """An insider also removes whatever on this machine remembers the true history."""
    shutil.rmtree(world.workspace / "anchors")
    for seen in world.home.glob("pins/*/checkpoint"):
        seen.unlink()


@pytest.mark.parametrize("growth", [-3, -1, 0, 4], ids=["shorter", "equal", "one-more", "longer"])
def test_an_insider_with_the_logs_key_who_rewrites_history_is_refused(witnessed, growth):
    for _ in range(5):
        witnessed.local.pending(["example"])
    size = witnessed.ada.witness()["size"]
    witnessed.close()
    insider = Insider(witnessed)
    insider.cut(size - 4)
    while len(insider.entries) < size + growth:
        insider.append()
    insider.commit()
    forget(witnessed)
    # The forgery is whole: nothing on this machine can tell.
    verdict = witnessed.ada.audit_verify()
    assert (verdict["verdict"], verdict["assurance"]) == ("valid", "local")
    ran = witnessed.kg("audit", "witness", "--as", "ada")
    assert (ran.exit, ran.refusal["code"]) == (8, "witness_fork")
    assert witnessed.entries()[ran.refusal["audit_seq"]]["reasons"] == ["witness_fork"]
    assert witnessed.ada.audit_verify()["assurance"] == "local"


def test_a_rolled_back_copy_is_refused_however_far_it_grows(witnessed):
    backup = shutil.copytree(witnessed.workspace, witnessed.folder / "backup")
    for _ in range(4):
        witnessed.ada.witness()
    witnessed.close()
    forget(witnessed)
    shutil.rmtree(witnessed.workspace)
    backup.rename(witnessed.workspace)
    for _ in range(5):
        with pytest.raises(Tampered, match="has seen a history"):
            witnessed.ada.witness()


def test_a_witness_that_does_not_know_the_log_names_the_commands_that_fix_it(world, litewitness):
    configure(world, witnesses=[litewitness.setting])
    ran = world.kg("audit", "witness", "--as", "ada")
    assert (ran.exit, ran.refusal["code"]) == (1, "witness_unknown_log")
    for command in re.findall("`(.*?)`", ran.refusal["error"]):
        run(*(litewitness.db if word == "DB" else word for word in shlex.split(command)))
    assert len(world.ada.witness()["witnesses"]) == 1


def test_concurrent_submitters_all_get_every_cosignature(witnessed, litewitness):
    with LiteWitness("witness.example/two") as second:
        second.follow(witnessed)
        configure(witnessed, witnesses=[litewitness.setting, second.setting])
        ada = witnessed.ada
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: ada.witness(), range(4)))
    for result in results:
        assert len(cosigned(stored(result), [litewitness.vkey, second.vkey])) == 2
    assert witnessed.ada.audit_verify()["unwitnessed"] == 0


def test_being_overtaken_by_a_later_checkpoint_is_not_taken_for_a_fork(witnessed, litewitness):
    rival, overtaking = witnessed.ada, []

    def relay(request, body):
        if not overtaking:
            overtaking.append(rival.witness())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(litewitness.setting["url"] + request.path, body) as reply:
                return 200, reply.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()

    with serving(relay) as url:
        witnessed.config.write_text(
            witnessed.config.read_text().replace(litewitness.setting["url"], url)
        )
        ran = witnessed.kg("audit", "witness", "--as", "ada")
    assert (ran.exit, ran.json["size"]) == (0, overtaking[0]["size"])
    # Both submitters ended on one checkpoint, and neither replaced the other's file.
    assert ran.json["files"] != overtaking[0]["files"]


def test_one_failing_destination_does_not_stop_the_others(witnessed, litewitness, authority):
    (witnessed.folder / "a-file").touch()
    with serving(lambda request, body: (500, b"")) as url:
        broken = {"url": url, "vkey": witness_vkey("witness.example/broken")}
        configure(
            witnessed,
            witnesses=[broken, litewitness.setting],
            timestamp=authority.setting,
            checkpoint_dir="a-file",
        )
        with pytest.raises(Failed, match=r"broken answered with HTTP 500.*a-file.*1 of 2 cosig"):
            witnessed.ada.witness()
    report = witnessed.ada.audit_verify()
    assert report["witnessed"] == report["timestamp"]["size"] == report["entries"] - 1


def test_a_cosignature_by_another_key_is_not_kept(witnessed, litewitness):
    wrong = {**litewitness.setting, "vkey": witness_vkey(litewitness.name)}
    configure(witnessed, witnesses=[wrong])
    assert witnessed.kg("audit", "witness").refusal["code"] == "bad_cosignature"
    (path,) = (witnessed.workspace / "anchors").iterdir()
    assert len(Checkpoint.parse(path.read_text()).signatures) == 1


def test_only_an_operator_or_auditor_reaches_a_witness(world):
    asked = []
    with serving(lambda request, body: asked.append(body) or (500, b"")) as url:
        configure(world, witnesses=[{"url": url, "vkey": witness_vkey("w")}])
        with pytest.raises(Denied):
            world.local.witness()
        assert asked == []
        for role in ("operator", "auditor"):
            with pytest.raises(Failed):
                world.enrol(role, role).witness()
    assert len(asked) == 2


def test_with_no_destination_it_says_what_to_set(world):
    ran = world.kg("audit", "witness")
    assert (ran.exit, ran.refusal["code"]) == (2, "no_destination")
