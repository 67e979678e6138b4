"""Reading the settings that ``gamelobby.config`` declares."""

from gamelobby._service._options._configuration import Configuration as Configuration
from gamelobby._service._options._option import Section as Section
from gamelobby._service._options._option import Settings as Settings
from gamelobby._service._options._option import keep_fixed as keep_fixed
from gamelobby._service._options._option import options_of as options_of
