"""The pages for people: the list, ``/embed``, ``/why``, errors, and the history."""

from gamelobby.web._page._pages import WebPages
from gamelobby.web._page._settings import SiteSettings
from gamelobby.web._page._static import STATIC_FILES, static

__all__ = ["STATIC_FILES", "SiteSettings", "WebPages", "static"]
