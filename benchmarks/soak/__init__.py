"""Long runs of misuse against the real server, with its default limits."""
