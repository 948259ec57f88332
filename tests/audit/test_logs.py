"""Exported logs, whole and partial."""

import json

import pytest
from audit.both import proved, reports, saved, verdicts

from kgguard.audit._encoding import canonical
from kgguard.audit._log_export import hidden_line
from kgguard.audit._merkle import leaf_hash


def lines_of(file):
    header, *lines = file.read_bytes().splitlines()
    return header, lines


def rewrite(file, header, lines):
    return saved(file, b"".join(line + b"\n" for line in (header, *lines)))


def test_a_whole_export_is_the_ledgers_own_bytes(sample):
    report, stored = proved(sample.log, sample.trust), sample.sql("SELECT body FROM entries")
    assert lines_of(sample.log)[1] == [body for (body,) in stored]
    assert (report["hidden"], report["complete_to"]) == (0, len(stored))


@pytest.mark.parametrize("how", ["edit", "delete", "swap", "insert", "cut"])
def test_a_change_at_any_entry_is_caught_where_it_was_made(sample, how):
    header, lines = lines_of(sample.log)
    for seq in range(len(lines) - 1):
        before, (line, following, *after) = lines[:seq], lines[seq:]
        changed = {
            "edit": [canonical({**json.loads(line), "via": "mcp"}), following, *after],
            "delete": [following, *after],
            "swap": [following, line, *after],
            "insert": [lines[-1], line, following, *after],
            "cut": [],
        }[how]
        for report in reports(rewrite(sample.log, header, before + changed), sample.trust):
            assert (report["verdict"], report["first_bad_seq"]) == ("tampered", seq)


def test_the_last_entry_cannot_be_edited_or_followed(sample):
    header, (*lines, last) = lines_of(sample.log)
    entry = json.loads(last)
    following = canonical({**entry, "seq": entry["seq"] + 1, "prev": leaf_hash(last).hex()})
    for tail in ([canonical({**entry, "via": "mcp"})], [last, following], [last, b""]):
        assert verdicts(rewrite(sample.log, header, lines + tail), sample.trust) == {"tampered"}


def test_an_older_checkpoint_does_not_sign_a_newer_log(sample):
    rewrite(sample.log, lines_of(sample.partial)[0], lines_of(sample.log)[1])
    assert verdicts(sample.log, sample.trust) == {"tampered"}


def test_a_log_saved_on_windows_still_reads(sample):
    before = proved(sample.log, sample.trust)
    saved(sample.log, sample.log.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert proved(sample.log, sample.trust) == before


def test_an_auditor_of_one_group_gets_only_hashes_of_the_others(sample):
    sample.enrol("cy", "auditor").audit_export(sample.partial)
    entries = [json.loads(line) for line in lines_of(sample.partial)[1]]
    hidden = [each for each in entries if "leaf" in each]
    assert proved(sample.partial, sample.trust)["hidden"] == len(hidden) > 0
    assert {each.get("group") for each in entries} == {"example", None}
    assert sample.finance not in sample.partial.read_text()


@pytest.mark.parametrize("name", ["log", "partial"])
def test_nobody_can_hide_an_entry_that_the_log_showed(sample, name):
    file = getattr(sample, name)
    header, lines = lines_of(file)
    for seq, line in enumerate(lines):
        if not line.startswith(b'{"leaf"'):
            changed = [*lines[:seq], hidden_line(seq, leaf_hash(line)), *lines[seq + 1 :]]
            assert verdicts(rewrite(file, header, changed), sample.trust) == {"tampered"}, seq


def test_a_log_passed_off_as_an_earlier_partial_export_claims_no_more_than_that_did(sample):
    earlier = proved(sample.partial, sample.trust)
    (header, lines), (old_header, old_lines) = lines_of(sample.log), lines_of(sample.partial)
    header = canonical({**json.loads(header), "issued": json.loads(old_header)["issued"]})
    tail = [hidden_line(seq, leaf_hash(lines[seq])) for seq in range(len(old_lines), len(lines))]
    report = proved(rewrite(sample.log, header, old_lines + tail), sample.trust)
    assert report["complete_to"] == earlier["complete_to"] < len(old_lines)
    assert report["as_of"]["time"] == earlier["as_of"]["time"]
