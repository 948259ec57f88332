"""Private keys on this machine: their files, passphrases and SSH agents."""
