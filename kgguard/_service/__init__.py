"""`kg service`: the one process that holds a workspace, and calls the gate for its clients."""
