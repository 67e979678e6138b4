import random

from gamelobby.torque._filter import BLOCK_SIZE
from gamelobby.torque._packed import PackedAddresses


def test_what_is_remembered_is_never_stale():
    dice, packed, plain = random.Random(0), PackedAddresses(), [b""] * BLOCK_SIZE
    # There are more masks than a group remembers, and each comes up again.
    masks = [dice.getrandbits(BLOCK_SIZE) for _ in range(20)] + [0, 1, 1 << 4095]
    for _ in range(100):
        for slot in (0, 4095, *dice.sample(range(BLOCK_SIZE), 20)):
            packed.put(slot, address := dice.randbytes(6))
            plain[slot] = address
        mask = dice.choice(masks)
        picked = (each for slot, each in enumerate(plain) if mask >> slot & 1)
        assert packed.joined(mask) == b"".join(picked)
