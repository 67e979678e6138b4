"""Reading the settings that ``gamelobby.config`` declares."""

from gamelobby._options._configuration import Configuration
from gamelobby._options._option import Section, Settings, keep_fixed, options_of

__all__ = ["Configuration", "Section", "Settings", "keep_fixed", "options_of"]
