"""Other projects' test vectors."""

import json
from base64 import b64decode

import pytest
import rfc8785
from shared_data import shared

from kgguard.audit import _merkle
from kgguard.audit._encoding import canonical
from kgguard.audit._note import Checkpoint, VerifierKey


def vectors(name):
    rows = [json.loads(line) for line in shared(f"vectors/{name}.jsonl").read_bytes().splitlines()]
    assert rows
    return rows


def refuses(check, *arguments):
    try:
        check(*arguments)
    except ValueError:
        return True
    return False


def test_inclusion_proofs_are_judged_as_the_vectors_say():
    for row in vectors("merkle-inclusion"):
        path = [b64decode(each) for each in row["proof"] or ()]
        proof = b64decode(row["leafHash"]), row["leafIdx"], row["treeSize"], path
        assert refuses(_merkle.check_inclusion, *proof, b64decode(row["root"])) == row["wantErr"], (
            row
        )


def test_consistency_proofs_are_judged_as_the_vectors_say():
    for row in vectors("merkle-consistency"):
        path = [b64decode(each) for each in row["proof"] or ()]
        trees = row["size1"], b64decode(row["root1"]), row["size2"], b64decode(row["root2"])
        assert refuses(_merkle.check_consistency, *trees, path) == row["wantErr"], row


def test_another_logs_checkpoints_verify_and_print_as_they_came():
    for size, row in enumerate(vectors("checkpoints")):
        key, checkpoint = VerifierKey.parse(row["vkey"]), Checkpoint.parse(row["note"])
        checkpoint.check(key)
        assert (str(key), str(checkpoint), checkpoint.size) == (row["vkey"], row["note"], size)
        with pytest.raises(ValueError, match="does not verify"):
            Checkpoint.parse(row["note"].replace(f"\n{size}\n", f"\n{size + 1}\n")).check(key)


def test_the_reference_for_canonical_json_passes_the_vectors():
    for row in vectors("canonical-json"):
        assert rfc8785.dumps(json.loads(row["input"])) == row["output"].encode()


def in_subset(value):
    if isinstance(value, dict):
        return all(key.isascii() and in_subset(each) for key, each in value.items())
    return all(map(in_subset, value)) if isinstance(value, list) else not isinstance(value, float)


def pieces(value):
    yield value
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from pieces(each)


def test_canonical_json_passes_every_vector_and_every_piece_of_one_in_its_subset():
    whole = 0
    for row in vectors("canonical-json"):
        value = json.loads(row["input"])
        if in_subset(value):
            whole += 1
            assert canonical(value) == row["output"].encode()
        for piece in filter(in_subset, pieces(value)):
            assert canonical(piece) in row["output"].encode()
    assert whole
