"""Limits on one document. Each is above what people bring, and is checked before the work."""

FILE_BYTES = 1 << 28
# Of the parts of a Word or Excel file that hold text. Pictures are never unpacked.
UNPACKED_BYTES = 1 << 28
PAGES = 5_000
CELLS = 500_000
DEPTH = 64
FACTS = 100_000
