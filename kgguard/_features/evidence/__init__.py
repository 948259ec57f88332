"""Evidence from the log: queries, receipts, exports, packs and verification."""
