"""
An encrypted session over UDP, with no I/O. Both of its ends use this.

``_handshake`` agrees on the keys, ``_cipher`` seals each datagram, and ``_channel``
carries records, states and inputs inside them. docs/potato.rst has the bytes.
"""

from gamelobby.potato._session._channel import Channel
from gamelobby.potato._session._cipher import Cipher
from gamelobby.potato._session._handshake import (
    ClientHandshake,
    ServerHandshake,
)
from gamelobby.potato._session._wire import (
    ANSWER,
    CHALLENGE,
    FROM_CLIENT,
    FROM_SERVER,
    TOKEN,
    UNKNOWN_TOKEN,
    WELCOME,
    checked,
    unknown_token,
)

__all__ = [
    "ANSWER",
    "CHALLENGE",
    "FROM_CLIENT",
    "FROM_SERVER",
    "TOKEN",
    "UNKNOWN_TOKEN",
    "WELCOME",
    "Channel",
    "Cipher",
    "ClientHandshake",
    "ServerHandshake",
    "checked",
    "unknown_token",
]
