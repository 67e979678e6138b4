"""What ``/why`` says about heartbeats and lists."""

from gamelobby.net import Reason

VERIFYING = Reason(
    "verifying",
    "not listed yet, because the info request has not been answered",
    "Look again in a few seconds.",
    refusal=False,
    lasts=10,
)
UNANSWERED = Reason(
    "unanswered",
    "not listed, because three info requests went unanswered",
    "Forward UDP {port} to the server, and allow it through the firewall. A server"
    " that refuses connections does not answer either.",
)
STOPPED_ANSWERING = Reason(
    "stopped-answering",
    "removed, because three polls in a row went unanswered",
    "Check that the server is running, and that UDP {port} is still forwarded to it.",
)
TOO_MANY_HEARTBEATS = Reason(
    "too-many-heartbeats",
    "not verified, because too many ports at this address were waiting to be",
    "Send heartbeats only from ports that answer. The next one starts afresh.",
)
TOO_MANY_NEWCOMERS = Reason(
    "too-many-newcomers",
    "not verified, because this list is flooded with heartbeats from other addresses",
    "Nothing is wrong at your end. The next heartbeat starts afresh.",
)
PAGE_GONE = Reason(
    "page-gone",
    "not answered, because the list that the page belongs to is no longer kept",
    "Ask for the whole list again.",
    lasts=600,
)
