import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgguard._store.trees import ProvedTree
from kgguard.audit import _merkle


def built(size):
    leaves = [_merkle.leaf_hash(b"%d" % n) for n in range(size)]
    root, stored = _merkle.build(leaves)
    return leaves, ProvedTree(size, root), stored


@given(st.integers(1, 70), st.randoms())
def test_whatever_was_proved_before_a_leaf_passes_in_its_own_place_and_no_other(size, random):
    leaves, tree, stored = built(size)
    read = _merkle.reader(stored)
    for index in random.sample(range(size), size):
        for elsewhere in {-1, size, index ^ 1, random.randrange(size)} - {index}:
            with pytest.raises(ValueError, match=r"the tree|the root"):
                tree.check(leaves[index], elsewhere, read)
        tree.check(leaves[index], index, read)


@given(st.integers(1, 70), st.data())
def test_a_forged_leaf_fails_every_time_though_the_stored_hashes_agree_with_it(size, data):
    leaves, tree, stored = built(size)
    for index in data.draw(st.lists(st.integers(0, size - 1))):
        tree.check(leaves[index], index, _merkle.reader(stored))
    index = data.draw(st.integers(0, size - 1))
    leaves[index] = _merkle.leaf_hash(b"forged")
    forged = _merkle.reader(_merkle.build(leaves)[1])
    for _ in range(2):
        with pytest.raises(ValueError, match="the root"):
            tree.check(leaves[index], index, forged)


def test_a_second_proof_reads_only_up_to_where_it_meets_the_first():
    leaves, tree, stored = built(1024)
    read, positions = _merkle.reader(stored), []
    tree.check(leaves[0], 0, read)
    tree.check(leaves[5], 5, lambda position: positions.append(position) or read(position))
    assert len(positions) == 3
