"""
The whole server: from options, to settings, to the service tree.

``process`` needs POSIX, so it is imported by name, and only by the twistd plugin.
"""

from gamelobby._service._assembly import Assembly as Assembly
from gamelobby._service._sections import GENERAL as GENERAL
from gamelobby._service._sections import GeneralSettings as GeneralSettings
from gamelobby._service._sections import configuration as configuration
from gamelobby._service._sections import find_protocols as find_protocols
