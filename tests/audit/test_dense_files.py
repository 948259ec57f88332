"""A file that is all brackets and commas is refused before it is parsed."""

import json
import subprocess
import sys
import zipfile

import pytest
from audit.both import AUDIT, VECTORS, proof_of, reports

from kgguard.audit._encoding import check_density

MEMORY = AUDIT.parent / "benchmarks" / "support" / "memory.py"
TRUST = VECTORS / "trust.json"
HASH = "ab" * 32


def filled(kind, key, each, size):
    return f'{{"type":"kgguard/{kind}/v1","{key}":[{each * (size // len(each))}{{}}]}}'


def pack(folder, each, size):
    with (
        zipfile.ZipFile(VECTORS / "pack.zip") as real,
        zipfile.ZipFile(folder / "pack.zip", "w", zipfile.ZIP_DEFLATED) as made,
    ):
        for name in real.namelist():
            proof = name == "proof.json" and filled("pack", "entries", each, size)
            made.writestr(name, proof or real.read(name))
    return folder / "pack.zip", TRUST


def receipt(folder, each, size):
    (folder / "receipt.json").write_text(filled("receipt", "entries", each, size))
    return folder / "receipt.json", TRUST


def snapshot(folder, each, size):
    (file := folder / "snapshot.jsonl").write_bytes((VECTORS / "snapshot.jsonl").read_bytes())
    proof_of(file).write_text(filled("snapshot-proof", "change_sets", each, size))
    return file, TRUST


def trust_root(folder, each, size):
    (folder / "trust.json").write_text(filled("trust", "keys", each, size))
    return VECTORS / "receipt.json", folder / "trust.json"


def log_line(folder, each, size):
    header, first, *_ = (VECTORS / "log.jsonl").read_text().splitlines()
    first = first.replace('"changes":[', '"changes":[' + each * (size // len(each)))
    (folder / "log.jsonl").write_text(f"{header}\n{first}\n")
    return folder / "log.jsonl", TRUST


# As many values as a file may hold for its size.
PADDED = '{"a":"' + "x" * 80 + '","b":0,"c":0},'
CASES = [
    (pack, "{},", 4_500_000),
    (pack, "{},", 33_000_000),
    (pack, PADDED, 5_000_000),
    (receipt, "{},", 33_000_000),
    (receipt, "0,", 33_000_000),
    (receipt, PADDED, 33_000_000),
    (snapshot, "[],", 33_000_000),
    (snapshot, PADDED, 33_000_000),
    (trust_root, "{},", 1_000_000),
    (log_line, "{},", 60_000),
]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads peak memory from /proc")
@pytest.mark.parametrize(("make", "each", "size"), CASES)
def test_both_verifiers_refuse_it_in_under_250_mb(tmp_path, make, each, size):
    (file, trust), figure = make(tmp_path, each, size), tmp_path / "peak"
    for verifier in (["-m", "kgguard", "audit", "check"], [AUDIT / "verify.py"]):
        capped = [sys.executable, "-I", MEMORY, figure, "400"]
        command = [*capped, sys.executable, *verifier, file, "--trust", trust]
        ran = subprocess.run(command, capture_output=True, check=False, timeout=120)
        assert ran.returncode in (8, 9)
        assert float(figure.read_text()) < 250


def test_the_densest_proof_that_kgguard_can_write_passes_at_any_size():
    record = {"kind": "entity_edge", "id": "a", "salt": HASH}
    for item in (record, HASH):
        proof = {"change_sets": [{"applied": 1, "items": [item] * 200_000}]}
        check_density(json.dumps(proof, separators=(",", ":")))


def test_brackets_in_a_string_do_not_count(tmp_path):
    value = json.loads((VECTORS / "receipt.json").read_text())
    (file := tmp_path / "receipt.json").write_text(json.dumps({**value, "fact": '\\"{},' * 99_999}))
    assert [each["verdict"] for each in reports(file, TRUST)] == ["tampered"] * 2
