"""Measurements of the real ``twistd gamelobby``, on Linux's loopback."""
