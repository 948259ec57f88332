"""Proving many items of one change set, without hashing the top of its tree for each."""

from kgguard.audit._merkle import ReadHash, node_hash, range_root

# Nodes below this level are many, and each would spare few hashes.
_LOWEST_KEPT = 2
_MOST_KEPT = 50_000


class ProvedTree:
    """A Merkle tree's root, and those of its inner nodes that have been shown to lead to it.

    It is safe to share between threads: a node is kept only once it is proved.
    """

    def __init__(self, size: int, root: bytes) -> None:
        self._size = size
        self._root = root
        # By level, and number within the level.
        self._nodes: dict[tuple[int, int], bytes] = {}

    def check(self, leaf: bytes, index: int, read: ReadHash) -> None:
        """RFC 9162 section 2.1.3.2, as far up as the first proved node. Raises ValueError."""
        size = self._size
        if not 0 <= index < size:
            raise ValueError("the leaf is outside the tree")
        node, trusted, passed = leaf, self._root, {}
        for level in range((size - 1).bit_length()):
            number = index >> level
            if level >= _LOWEST_KEPT:
                if proved := self._nodes.get((level, number)):
                    trusted = proved
                    break
                passed[level, number] = node
            start = (number ^ 1) << level
            # A last node with no sibling stands for its parent.
            if start < size:
                sibling = range_root(read, start, min(start + (1 << level), size))
                node = node_hash(sibling, node) if number & 1 else node_hash(node, sibling)
        if node != trusted:
            raise ValueError("the proof does not lead to the root")
        if len(self._nodes) > _MOST_KEPT:
            self._nodes.clear()
        self._nodes.update(passed)
