"""The web site. Its routes are public; the names here are for gamelobby alone."""

from gamelobby.web._page import SiteSettings as SiteSettings
from gamelobby.web._service import WebService as WebService
from gamelobby.web._settings import HTTPSettings as HTTPSettings
