"""Random numbers that the testing kit can repeat."""

import random

_SYSTEM = random.SystemRandom()


def randomness(reactor: object) -> random.Random:
    """
    Return the source for keys, tokens, codes and jitter.

    It is the system's, which is fit for secrets. A host of the testing kit brings a
    seeded one instead, so that one seed always gives the same datagrams.
    """
    return getattr(reactor, "seeded_random", _SYSTEM)
