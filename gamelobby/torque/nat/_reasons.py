"""What ``/why`` says about joining through the master."""

from functools import partial

import attrs

from gamelobby.net import Reason

# What passes by itself is shown for only ten minutes.
_brief = partial(Reason, lasts=600)

TOO_MANY_REQUESTS = _brief(
    "too-many-requests",
    "turned down, because this address has asked too often",
    "Wait half a minute, and try again.",
)
MASTER_BUSY = _brief(
    "master-busy",
    "turned down, because the master is getting more requests than it may serve",
    "Try again in a moment.",
)
TOO_MANY_GUESSES = _brief(
    "too-many-guesses",
    "not looked up, because this address has tried too many wrong codes",
    "Wait a minute, and check the code with the host.",
)
UNKNOWN_CODE = _brief(
    "unknown-code",
    "not found, because no game that you can reach is answering with that code",
    "Check the code with the host, who must use this master too.",
)
TOO_MANY_CODES = _brief(
    "too-many-codes",
    "its invite code was not taken, because this address changes codes too often",
    "Wait a minute, and host the game again.",
)
UNKNOWN_HOST = _brief(
    "unknown-host",
    "refused, because no game that you can reach is answering at {detail}",
    "Refresh the list. The host must use this master too.",
)
HOST_BUSY = _brief(
    "host-busy",
    "refused, because too many others are joining that game",
    "Try again in ten seconds.",
)
ASKER_IS_HOST = _brief(
    "asker-is-host",
    "ignored, because a listed game is hosted on the same port",
    "Restart the game, so that it joins from another port than {detail}.",
)
NOT_INTRODUCED = _brief(
    "not-introduced",
    "refused, because the game has gone, or you had not just been introduced to it",
    "Refresh the list, and join again.",
)
NO_RELAY = Reason(
    "no-relay",
    "the routers did not let you through to the host, and this master has no relay",
    "Ask the operator for --torque-relay-ports.",
)
GUEST_WITHOUT_RELAY = Reason(
    "guest-without-relay",
    "the routers did not let a player through to you, and this master has no relay",
    "Ask the operator for --torque-relay-ports.",
    refusal=False,
)
RELAY_QUOTA = Reason(
    "relay-quota",
    "refused, because this address has all the relays that it may",
    "Wait for one to close, or ask the operator to raise --torque-max-address-relays.",
)
HOST_RELAYS_FULL = Reason(
    "host-relays-full",
    "refused, because that game has all the relays that it may",
    "Try again later, or ask the operator to raise --torque-max-host-relays.",
)
RELAYS_FULL = Reason(
    "relays-full",
    "refused, because the master has no relay port to spare",
    "Try again later, or ask the operator to widen --torque-relay-ports.",
)
RELAY_UNADDRESSED = Reason(
    "relay-unaddressed",
    "refused, because the master knows no address of its own that both sides can reach",
    "Ask the operator for --public-address.",
)
RELAY_UNGREETED = Reason(
    "relay-ungreeted",
    "the relay was closed, because nothing reached it from you or the host",
    "Ask the operator to open --torque-relay-ports in the master's firewall.",
)
RELAY_HALF_GREETED = Reason(
    "relay-half-greeted",
    "the relay was closed, because nothing reached it from {detail}",
    "It did hear the other side. Check that both games are still running, and that"
    " they may send UDP to all of the master's --torque-relay-ports.",
)
RELAY_DISPLACED = Reason(
    "relay-displaced",
    "the relay was closed, to make room for another player",
    "Join again, or ask the operator to widen --torque-relay-ports.",
)
RELAY_TOO_OLD = Reason(
    "relay-too-old",
    "the relay was closed, because it had run for twelve hours",
    "Join again.",
)
RELAY_OVER_RATE = _brief(
    "relay-over-rate",
    "some were dropped, because they came faster than one relay may carry them",
    "Ask the operator to raise --torque-relay-rate.",
)
RELAY_ONE_SIDED = _brief(
    "relay-one-sided",
    "some were dropped, because the other side sends too little in return",
    "Check that the other side is still running.",
)
RELAY_BUSY = _brief(
    "relay-busy",
    "some were dropped, because the master is relaying all that it may",
    "Ask the operator to raise --torque-relay-total-rate.",
)
# In /why, a code that starts with "listed-" replaces "Nothing needs to change".
UNREACHABLE = Reason(
    "listed-unreachable",
    "listed, but it did not answer a request from another port of this master",
    "Forward the game's UDP port, seen here as {port}, and allow it through the"
    " firewall. Until then, {detail}. The check is repeated every ten minutes.",
    refusal=False,
    lasts=900,
)
PERHAPS_UNREACHABLE = attrs.evolve(
    UNREACHABLE,
    advice="Its router or firewall may be keeping strangers out, in which case"
    " {detail}. Forward the game's UDP port, seen here as {port}. But no server has yet"
    " passed this check, so the master's own firewall could also be the cause.",
)
