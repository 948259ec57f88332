"""Documents in the ledger: their episodes and triples, and how their versions differ."""
