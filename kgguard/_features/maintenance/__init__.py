"""Running a workspace: health checks, drift, backups and moving the ledger."""
