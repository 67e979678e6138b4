"""
The guard: the one place that decides what an address may do.

It holds the operator's bans, rules and invitations, the list budgets, and the record
of what was refused. Every UDP server, the registry and the site consult the same guard.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from gamelobby._guard._addresses import (
    HOSTED,
    WILDCARDS,
    Network,
    Ranges,
    Scope,
    Socket,
    is_canonical,
    is_loopback,
    is_one_origin,
    join_host_port,
    origin_of,
    parse_ban,
    parse_host,
    parse_interface,
    parse_network,
    scope_of,
    split_host_port,
    to_number,
    unmapped,
    within,
)
from gamelobby._guard._entries import Ban, Entry, Invitation, Rule
from gamelobby._guard._guard import UNIDENTIFIED, Guard, Verdict
from gamelobby._guard._patterns import Patterns, matcher, name_keys
from gamelobby._guard._refusals import BANNED, Note, Reason
from gamelobby._guard._settings import GuardSettings
from gamelobby._guard._tables import Rules, Table
from gamelobby._guard._traffic import Tally
from gamelobby._guard._view import AddressView
