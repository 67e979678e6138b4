"""
Getting players to hosts that are behind NAT. Only the Torque master uses this package.

A host's heartbeats keep its router open for the master alone. OpenMBU therefore
browses and joins through the master, which :class:`Traversal` serves. Other engines
cannot, so :class:`PortCheck` finds the hosts that their players will not see.

No request proves who sent it, and the engine obeys whatever seems to come from a
master. So three rules hold throughout:

- Only a host that this node has verified is helped, and only at its stored socket.
- Nothing is sent to an address merely because a request names it.
- What is meant for a player is never sent to a listed host, which it could crash.
"""

from gamelobby.torque.nat._port_check import PortCheck as PortCheck
from gamelobby.torque.nat._traversal import Traversal as Traversal
from gamelobby.torque.nat._wire import FIRST_BYTES as FIRST_BYTES
from gamelobby.torque.nat._wire import decode as decode
