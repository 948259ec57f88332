"""The stores and models behind search: the index, Ladybug, graph servers and embedders."""
