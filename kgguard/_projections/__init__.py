"""Keeping the graph and the search index in step with the ledger."""
