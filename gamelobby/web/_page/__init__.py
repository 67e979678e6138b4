"""The pages for people: the list, ``/embed``, ``/why``, errors, and the history."""

from gamelobby.web._page._pages import WebPages as WebPages
from gamelobby.web._page._settings import SiteSettings as SiteSettings
from gamelobby.web._page._static import STATIC_FILES as STATIC_FILES
from gamelobby.web._page._static import static as static
