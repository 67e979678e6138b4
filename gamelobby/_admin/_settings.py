"""The settings of the log and the webhook."""

import re
from urllib.parse import urlsplit

import attrs
from twisted.logger import LogLevel

from gamelobby.config import setting

_LEVELS = [level.name for level in LogLevel.iterconstants()]


def _parse_level(text: str) -> str:
    name = text.lower().replace("warning", "warn")
    if name not in _LEVELS:
        raise ValueError(f"{text!r} is not one of {', '.join(_LEVELS)}")
    return name


def _parse_webhook(text: str) -> tuple[str, str]:
    """Return the game, which is empty for all, and the URL."""
    game = ""
    # A URL's query may have an equals sign too.
    if match := re.fullmatch(r"((?:(?!://)[^=])+)=\s*(.*)", text):
        game, text = match[1].strip(), match[2]
    # The URL is a secret, so no message may quote it, as urllib's own would.
    try:
        url = urlsplit(text)
        is_web = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if is_web and text.isascii() and " " not in text:
            return game, text
    except ValueError:
        pass
    raise ValueError("expected an http:// or https:// URL, in ASCII and without spaces")


@attrs.frozen(kw_only=True)
class AdminSettings:
    """The settings of what the server tells its operator and its community."""

    log_level: str = setting(
        "info",
        "Log only what is at least this grave: debug, info, warn, error or critical.",
        metavar="LEVEL",
        parse=_parse_level,
        live=True,
    )
    webhook: tuple[tuple[str, str], ...] = setting(
        (),
        "POST to this URL, such as a Discord webhook's, when any game opens, or GAME.",
        metavar="[GAME=]URL",
        parse=_parse_webhook,
        secret=True,
    )
    webhook_game: tuple[str, ...] = setting(
        (),
        "Tell the webhooks that name no game only of this one, rather than of any.",
        metavar="NAME",
        live=True,
    )
