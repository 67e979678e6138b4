"""How the site says no: to the visitor at once, and afterwards in ``/why``."""

from gamelobby._guard import Reason


class HTTPError(Exception):
    """This is raised to answer a request with an error's status and a message."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


TOO_MANY_CONNECTIONS = Reason(
    "too-many-connections",
    "refused, because this address already has {detail} connections open",
    "Open fewer at once.",
)
TOO_MANY_STREAMS = Reason(
    "too-many-streams",
    "refused, because this address already has {detail} event streams open",
    "Close some of the programs that follow this list.",
)
SITE_FULL = Reason(
    "site-full",
    "refused, because all of the site's {detail} are in use",
    "Try again later, or ask the operator to allow more.",
)
GAVE_WAY = Reason(
    "gave-way",
    "cut off, because all of the site's {detail} were in use, and no other address"
    " had more",
    "Open fewer at once, or try again later.",
)
BAD_REQUEST = Reason(
    "bad-request",
    "refused, because {detail}",
    "Send an ordinary HTTP request.",
)
SLOW_REQUEST = Reason(
    "slow-request",
    "cut off, because its headers took too long to arrive",
    "Check your link. Each line must end with CR LF, and the headers with a blank one.",
)
SLOW_READER = Reason(
    "slow-reader",
    "cut off, because {detail}",
    "Check your link, and try again.",
)
