"""The ``[torque]`` table."""

import attrs

from gamelobby.config import PartSettings, setting
from gamelobby.torque._messages import DEFAULT_PORT


@attrs.frozen(kw_only=True)
class TorqueSettings(PartSettings):
    port: int = setting(DEFAULT_PORT, "The UDP port.", low=0, high=65535)
    # Engines beat every 120 s, so this survives the loss of one heartbeat.
    expiry: float = setting(
        300,
        "Drop a server after this long without a heartbeat.",
        metavar="S",
        low=0.01,
        live=True,
    )
    poll: float = setting(
        60,
        "Ask each server for its details this often.",
        metavar="S",
        low=0.01,
        live=True,
    )
    no_verify: bool = setting(
        False, "List a server on its heartbeat, even if it never answers.", live=True
    )
