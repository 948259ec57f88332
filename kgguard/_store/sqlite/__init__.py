"""A ledger in a SQLite file: its connections, transactions and copies."""
