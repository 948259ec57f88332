"""Records, proposals and documents, as one reading of the ledger accounts for them."""
