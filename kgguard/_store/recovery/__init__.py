"""The recovery record, which keeps ended facts ended when the ledger goes back to a backup."""
