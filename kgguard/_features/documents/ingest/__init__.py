"""The steps of an ingest: plan, screen, batch, file and report. `run` drives them."""
