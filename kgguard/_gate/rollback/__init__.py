"""What keeps ended things ended when the ledger goes back to a backup."""
