"""An open workspace: its ledger, keys and policy engine."""
