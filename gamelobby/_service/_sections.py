"""Which settings there are: the core's sections, and one for each protocol plugin."""

from collections.abc import Sequence
from pathlib import Path

import attrs
from twisted.plugin import getPlugins

from gamelobby._admin import AdminSettings, check_spares_proxies
from gamelobby._cluster import ClusterSettings
from gamelobby._guard import parse_interface
from gamelobby._service._options import Configuration, Section, Settings
from gamelobby.config import setting
from gamelobby.errors import ConfigError
from gamelobby.interfaces import IProtocolPlugin
from gamelobby.levels import LevelSettings
from gamelobby.net import GuardSettings
from gamelobby.web import HTTPSettings, SiteSettings


@attrs.frozen(kw_only=True)
class GeneralSettings:
    interface: tuple[str, ...] = setting(
        (),
        "An address to listen on, rather than all.",
        metavar="ADDR",
        parse=parse_interface,
    )
    state_dir: Path = setting(
        Path("gamelobby-state"),
        "The folder for the database, the admin socket and copies of the levels.",
        metavar="DIR",
    )


GENERAL = Section("", "General", GeneralSettings)
GUARD = Section("", "Addresses, names and limits", GuardSettings)
LEVELS = Section("", "Levels", LevelSettings)
ADMIN = Section("", "The log and the webhooks", AdminSettings)
CLUSTER = Section("", "Cluster", ClusterSettings)
HTTP = Section("http", "HTTP", HTTPSettings)
SITE = Section("site", "The pages", SiteSettings)

Protocols = dict[Section, IProtocolPlugin]


def check_together(settings: Settings) -> None:
    """Raise ``ConfigError`` if the settings of two sections are at odds."""
    try:
        for network in settings[GUARD].ban:
            check_spares_proxies(network, settings[HTTP].proxy)
    except ValueError as error:
        raise ConfigError(f"ban: {error}") from None


def serves_levels(plugin: IProtocolPlugin) -> bool:
    return getattr(plugin, "serves_levels", False)


def find_protocols(extra: Sequence[IProtocolPlugin] = ()) -> Protocols:
    """
    Return the installed protocols and the *extra* ones, in the order of starting.

    Ours come first, and among them the lists come before the game that they list.
    """
    plugins = {plugin.name: plugin for plugin in (*getPlugins(IProtocolPlugin), *extra)}

    def rank(plugin: IProtocolPlugin) -> tuple[bool, bool, str]:
        ours = type(plugin).__module__.startswith("gamelobby.")
        return not ours, serves_levels(plugin), plugin.name

    ordered = sorted(plugins.values(), key=rank)
    return {
        Section(x.name, x.title, x.settings, getattr(x, "subtable_class", None)): x
        for x in ordered
    }


def configuration(protocols: Protocols) -> Configuration:
    return Configuration(
        [GENERAL, GUARD, LEVELS, *protocols, HTTP, SITE, ADMIN, CLUSTER]
    )
