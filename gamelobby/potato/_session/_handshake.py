"""
Agreeing on a session's keys: a challenge, its answer, and a welcome.

This keeps out eavesdroppers and forgers. It does not prove who the server is.
"""

import hmac
import struct
from random import Random

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import (
    X25519PrivateKey,
    X25519PublicKey,
)

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._session._cipher import Cipher
from gamelobby.potato._session._wire import (
    ANSWER,
    CHALLENGE,
    FROM_CLIENT,
    FROM_SERVER,
    TOKEN,
    WELCOME,
)

_CHALLENGE_SECONDS = 30

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
_SECRET_BYTES = 32
_SALT_BYTES = 16
# The first byte, the server's public key, the time of expiry, and a MAC.
_CHALLENGE = struct.Struct("!B32sQ16s")
# The first byte, the whole challenge, and the secret as HPKE delivers it.
_ANSWER = struct.Struct(f"!B{_CHALLENGE.size}s80s")
# The first byte, the salt, and an empty datagram that shows that the keys agree.
_WELCOME = struct.Struct(f"!B{_SALT_BYTES}s33s")


def _fields(layout: struct.Struct, datagram: bytes) -> tuple[bytes, ...]:
    if len(datagram) != layout.size:
        raise MalformedDatagram("its length is wrong for a handshake")
    return layout.unpack(datagram)[1:]


class ServerHandshake:
    """The server's side. It keeps nothing about any client."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._key = X25519PrivateKey.from_private_bytes(random.randbytes(32))
        self._public_key = self._key.public_key().public_bytes_raw()
        self._mac_key = random.randbytes(32)

    def challenge(self, socket: tuple[str, int], now: float) -> bytes:
        """Return the datagram that only a client at *socket* can answer."""
        return self._challenge(socket, int(now) + _CHALLENGE_SECONDS)

    def _challenge(self, socket: tuple[str, int], expiry: int) -> bytes:
        mac = hmac.digest(self._mac_key, f"{socket} {expiry}".encode(), "sha256")
        return _CHALLENGE.pack(CHALLENGE, self._public_key, expiry, mac)

    def is_proof(self, answer: bytes, socket: tuple[str, int], now: float) -> bool:
        """Say whether *answer* repeats a current challenge to *socket*. It is cheap."""
        challenge, _ = _fields(_ANSWER, answer)
        _, _, expiry, _ = _CHALLENGE.unpack(challenge)
        ours = self._challenge(socket, expiry)
        return hmac.compare_digest(challenge, ours) and now < expiry

    def welcome(self, answer: bytes) -> tuple[Cipher, bytes]:
        """Return the keys for an answer that is proof, and the datagram to reply."""
        challenge, sealed = _fields(_ANSWER, answer)
        try:
            secret = _SUITE.decrypt(sealed, self._key, challenge)
        except (InvalidTag, ValueError):
            raise MalformedDatagram("its secret does not open") from None
        salt = self._random.randbytes(_SALT_BYTES)
        cipher = Cipher(secret, salt, FROM_SERVER)
        return cipher, _WELCOME.pack(WELCOME, salt, cipher.seal(b""))


class ClientHandshake:
    """The client's side of one attempt. Its methods raise ``MalformedDatagram``."""

    def __init__(self, random: Random) -> None:
        self._secret = random.randbytes(_SECRET_BYTES)

    def answer(self, challenge: bytes) -> bytes:
        """Return the datagram that delivers our secret to the challenge's sender."""
        key = X25519PublicKey.from_public_bytes(_fields(_CHALLENGE, challenge)[0])
        try:
            sealed = _SUITE.encrypt(self._secret, key, challenge)
        except ValueError:
            raise MalformedDatagram("its key is unusable") from None
        return _ANSWER.pack(ANSWER, challenge, sealed)

    def cipher(self, welcome: bytes) -> Cipher:
        """Return the keys, if the welcome's sender has our secret."""
        salt, proof = _fields(_WELCOME, welcome)
        cipher = Cipher(self._secret, salt, FROM_CLIENT)
        if proof[: TOKEN.stop] != bytes([FROM_SERVER]) + cipher.token:
            raise MalformedDatagram("its token is wrong")
        cipher.open(proof)
        return cipher
