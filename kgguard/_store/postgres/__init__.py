"""The ledger on PostgreSQL: the same tables and bytes, shared by several machines."""
