"""These names are promised to later releases. Add to them, but take none away."""

import importlib
import pkgutil

import gamelobby

PUBLIC = {
    "cli": "main",
    "config": "PartSettings setting",
    "errors": "CommandError ConfigError Disconnected GamelobbyError LevelError"
    " MalformedDatagram Unreachable",
    "interfaces": "Health ILobby IPart IProtocolPlugin IRegistry",
    "levels": "Level LevelCache LevelLimits",
    "net": "DatagramServer Peer",
    "ogc": "Announcement Entry Game Watch announce list_games watch",
    "potato": "IMatch IWorld Player join",
    "potato.racer": "Car Controls Phase Racer State Track",
    "registry": "Listing",
    "tap": "Options makeService",
    "testing": "Datagram Host Network Server",
    "torque": "Announcement Filter Server announce query_master query_server",
    "web": "",
}


def test_the_public_names_are_just_these():
    found = {}
    for module in pkgutil.walk_packages(gamelobby.__path__, "gamelobby."):
        if "._" not in module.name:
            names = getattr(importlib.import_module(module.name), "__all__", ())
            found[module.name.removeprefix("gamelobby.")] = " ".join(sorted(names))
    assert found == PUBLIC
