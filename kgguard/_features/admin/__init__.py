"""Administration: the roster, keys, tokens, policies, holds and trusted logs."""
