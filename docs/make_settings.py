"""Writes the reference of settings: python docs/make_settings.py > docs/settings.rst"""

# ruff: noqa: E501

import textwrap

from gamelobby._service._options._groups import grouped
from gamelobby._service._sections import configuration, find_protocols

_HEAD = """\
.. This page is written by make_settings.py, from the settings' declarations.

Settings
========

With no option, ``gamelobby serve`` runs everything, on IPv4 and, where the machine has it, IPv6.
So does ``twistd -n gamelobby``: twistd's own options go before ``gamelobby``, and ours after it.
``--help`` prints the list below.

A setting's value comes from the first of these that has it: a flag; for a secret, a
:doc:`systemd credential <deployment>`; the file; the default. A bad option, a bad file, a missing
level or a busy port gives one line and exit status 1, also for a daemon.

- ``S`` is seconds, or a time such as ``500ms``, ``5m``, ``1h30m`` or ``7d``.
- ``BYTES`` may have a unit. ``KB``, ``MB`` and ``GB`` count in thousands; ``KiB``, ``MiB``,
  ``GiB`` and the single letters count in 1,024s.
- In a limit, an *address* is one IPv4 address or one IPv6 /64.
- Port 0 picks a free port, which the log then names.

The file
--------

``--config FILE`` reads TOML, saved as UTF-8. ``gamelobby check FILE`` tries a file without binding
a port. ``etc/gamelobby.toml``, which is installed under ``share/gamelobby``, has every setting.

.. code-block:: toml

   levels = ["maps"]        # --levels maps, relative to this file

   [ogc]
   expiry = "2h"            # --ogc-expiry 2h

   [potato]
   enabled = false          # --no-potato

- A flag that may be repeated takes a list.
- Letter case in keys does not matter, and ``_`` may stand for ``-``.
- An unknown key is an error.
- A value that is valid but probably a mistake gets a note, in the log and from ``check``.

Reloading
---------

SIGHUP and ``gamelobby admin reload`` read the levels, the file and the TLS certificate again.
Nobody is disconnected.

- A setting that is marked *live* changes. Any other keeps its old value, and is named.
- If the file is bad, every old setting stays. If the certificate or a level is bad, the old one
  stays, and the settings are still taken. Either way the log has the cause, and ``admin reload``
  fails with it.
- A lowered limit applies to newcomers. Bans and rules apply at once, to what is listed too.
- A file that is a pipe, as with ``--config <(command)``, is read only at start-up.
"""


def page():
    lines = [_HEAD]
    for title, options in grouped(configuration(find_protocols()).sections()).items():
        lines += [title, "-" * len(title), ""]
        for option in options:
            flag = f"{option.flag} {option.metavar}".strip()
            live = " (live)" if option.live else ""
            lines.append(f"``{flag}``, ``{option.dotted_key}``{live}")
            text = textwrap.fill(option.help, 96, break_on_hyphens=False)
            lines += [textwrap.indent(text.replace("*", "\\*"), "    "), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
