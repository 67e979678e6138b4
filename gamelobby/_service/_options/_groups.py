"""The order in which ``--help`` and the manual show the settings."""

from collections.abc import Sequence

from gamelobby._service._options._option import Option, Section, options_of

_USUAL = (
    "interface",
    "state-dir",
    "public-address",
    "site.url",
    "site.title",
    "site.message",
    "site.contact",
    "ogc.enabled",
    "torque.enabled",
    "potato.enabled",
    "allow-game",
    "official",
    "webhook",
    "torque.relay-ports",
    "http.port",
    "http.proxy",
    "trust",
    "potato.world",
    "potato.name",
    "potato.rooms",
    "potato.max-players",
    "levels",
)


def grouped(sections: Sequence[Section]) -> dict[str, list[Option]]:
    """
    Return the options by heading: the usual ones, the rest of each section, and last
    the tuning. Tuning is any other number that has a default, unless it is a port.
    """
    left = {o.dotted_key: o for section in sections for o in options_of(section)}
    groups = {"The usual settings": [left.pop(key) for key in _USUAL if key in left]}
    tuning: list[Option] = []
    for option in left.values():
        if type(option.field.default) in (int, float) and option.key != "port":
            tuning.append(option)
        else:
            groups.setdefault(option.section.title, []).append(option)
    groups["Limits and tuning"] = tuning
    return groups
