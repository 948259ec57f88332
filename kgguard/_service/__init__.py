"""`kg service`: the one process that opens a workspace, and calls the gate for its clients."""
