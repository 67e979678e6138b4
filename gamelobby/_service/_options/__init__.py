"""Reading the settings that ``gamelobby.config`` declares."""

from gamelobby._service._options._configuration import Configuration
from gamelobby._service._options._groups import grouped
from gamelobby._service._options._option import (
    Section,
    Settings,
    keep_fixed,
    options_of,
)

__all__ = [
    "Configuration",
    "Section",
    "Settings",
    "grouped",
    "keep_fixed",
    "options_of",
]
