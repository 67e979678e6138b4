"""Giving each asker addresses that it can reach."""

import attrs

from gamelobby.net._address import Ranges, Scope, is_loopback, scope_of, to_number

# The host of a game that this process runs, on whichever address was contacted.
HOSTED = ""


@attrs.frozen(eq=False)
class View:
    """All that matters about an asker. The guard gives like askers the same view."""

    scope: Scope
    # Our address as the asker knows it. Empty if a proxy hides it.
    contacted: str
    public: tuple[str, ...]
    mapping: Ranges[str]

    def show(self, host: str) -> str | None:
        """Return the address to give for a game at *host*, if any will do."""
        if self.scope is Scope.LOOPBACK:
            return host or self.contacted
        if host == HOSTED:
            return self._this_machine(":" in self.contacted) or next(
                iter(self.public), None
            )
        number = to_number(host)
        if self.scope is Scope.PUBLIC and (outer := self.mapping.find(number)):
            return outer
        match scope_of(number):
            case Scope.LOOPBACK:
                return self._this_machine(":" in host)
            case Scope.PRIVATE if self.scope is Scope.PUBLIC:
                return None
            case _:
                return host

    def _this_machine(self, ipv6: bool) -> str | None:
        for address in self.public:
            if (":" in address) == ipv6:
                return address
        contacted = self.contacted
        if not contacted or is_loopback(contacted) or (":" in contacted) != ipv6:
            return None
        if self.scope is Scope.PUBLIC:
            return self.mapping.find(to_number(contacted)) or contacted
        return contacted
