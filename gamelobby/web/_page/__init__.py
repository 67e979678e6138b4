"""The pages for people: the list, ``/embed``, ``/why``, errors, and the history."""

from gamelobby.web._page._pages import WebPages
from gamelobby.web._page._settings import SiteSettings

__all__ = ["SiteSettings", "WebPages"]
