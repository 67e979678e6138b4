"""The ``[torque]`` table."""

from collections.abc import Iterator

import attrs

from gamelobby.config import PartSettings, setting
from gamelobby.torque._messages import DEFAULT_PORT

# Every engine but OpenMBU sends its heartbeats this far apart.
_HEARTBEAT_SECONDS = 120
# A relay's budgets must at least let a few whole datagrams through.
_FEWEST_BYTES = 16 * 1024


def _parse_ports(text: str) -> range:
    low, _, high = (part.strip() for part in text.partition("-"))
    if low.isdecimal() and high.isdecimal() and 0 < int(low) < int(high) < 65536:
        return range(int(low), int(high) + 1)
    raise ValueError(f"{text!r} is not a range of ports such as 28100-28299")


@attrs.frozen(kw_only=True)
class TorqueSettings(PartSettings):
    """The settings of a :class:`TorqueServer`."""

    port: int = setting(DEFAULT_PORT, "The UDP port.", low=0, high=65535)
    # The default outlasts the loss of one heartbeat.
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
    no_port_check: bool = setting(
        False, "Do not check whether strangers can reach each server.", live=True
    )
    no_nat: bool = setting(
        False,
        "Ignore OpenMBU's proxy queries, invite codes and requests to join.",
        live=True,
    )
    relay_ports: range | None = setting(
        None,
        "Relay for OpenMBU players on these UDP ports, two for each player.",
        metavar="LOW-HIGH",
        parse=_parse_ports,
        live=True,
    )
    max_address_relays: int = setting(
        8, "Relays for the players at each address.", live=True
    )
    max_host_relays: int = setting(16, "Relays to each server.", live=True)
    relay_burst: int = setting(
        1024 * 1024,
        "Bytes that a relay may carry at once, each way.",
        metavar="BYTES",
        low=_FEWEST_BYTES,
        live=True,
    )
    relay_rate: int = setting(
        128 * 1024, "Bytes a second for a relay, each way.", metavar="BYTES", live=True
    )
    relay_total_rate: int = setting(
        4 * 1024 * 1024,
        "Relayed bytes a second in all.",
        metavar="BYTES",
        low=_FEWEST_BYTES,
        live=True,
    )
    relay_silence: float = setting(
        30,
        "Close a relay when either side has been silent for this long.",
        metavar="S",
        live=True,
    )

    def doubts(self) -> Iterator[str]:
        """Yield a sentence for each value that is valid, but probably a mistake."""
        if self.expiry <= _HEARTBEAT_SECONDS:
            yield (
                f"torque.expiry {self.expiry:g} drops servers between their heartbeats,"
                f" which all engines but OpenMBU send every {_HEARTBEAT_SECONDS} s"
            )
        if self.relay_ports and self.no_nat:
            yield "torque.relay-ports has no effect together with torque.no-nat"
