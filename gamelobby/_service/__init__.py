"""
The whole server: from options, to settings, to the service tree.

``process`` needs POSIX, so it is imported by name, and only by the twistd plugin.
"""

from gamelobby._service._assembly import Assembly
from gamelobby._service._options import Configuration
from gamelobby._service._sections import (
    GENERAL,
    LEVELS,
    GeneralSettings,
    Protocols,
    configuration,
    find_protocols,
)

__all__ = [
    "GENERAL",
    "LEVELS",
    "Assembly",
    "Configuration",
    "GeneralSettings",
    "Protocols",
    "configuration",
    "find_protocols",
]
