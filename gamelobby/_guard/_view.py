"""Giving each asker addresses that it can reach."""

import attrs

from gamelobby._guard._addresses import (
    HOSTED,
    Ranges,
    Scope,
    is_loopback,
    scope_of,
    to_number,
)


@attrs.frozen(eq=False)
class AddressView:
    """
    How addresses look from where an asker is.

    Askers who see the same addresses get the same object, so a view can be the key
    of a cached answer.
    """

    #: The scope of the asker's own address.
    scope: Scope
    #: Our address as the asker knows it. It is empty if a proxy hides it.
    contacted: str
    _public: tuple[str, ...]
    _mapping: Ranges[str]

    def show(self, host: str) -> str | None:
        """Return the address to give for a game at *host*, if any will do."""
        if self.scope is Scope.LOOPBACK:
            return host or self.contacted
        if host == HOSTED:
            return self._this_machine(":" in self.contacted) or next(
                iter(self._public), None
            )
        if self.scope is Scope.PUBLIC and (
            outer := self._mapping.find(to_number(host))
        ):
            return outer
        match scope_of(host):
            case Scope.LOOPBACK:
                return self._this_machine(":" in host)
            case Scope.PRIVATE if self.scope is Scope.PUBLIC:
                return None
            case _:
                return host

    def _this_machine(self, ipv6: bool) -> str | None:
        for address in self._public:
            if (":" in address) == ipv6:
                return address
        contacted = self.contacted
        if not contacted or is_loopback(contacted) or (":" in contacted) != ipv6:
            return None
        if self.scope is not Scope.PUBLIC:
            return contacted
        if outer := self._mapping.find(to_number(contacted)):
            return outer
        # Behind a NAT, this is not the address that the asker used.
        return contacted if scope_of(contacted) is Scope.PUBLIC else None
