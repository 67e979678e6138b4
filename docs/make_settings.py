"""Writes the reference of settings: python docs/make_settings.py > docs/settings.rst"""

import textwrap

from gamelobby._service._options import grouped
from gamelobby._service._sections import configuration, find_protocols

_HEAD = """\
.. This page is written by make_settings.py, from the settings' declarations.

Settings
========

Each setting has a flag and a key in :doc:`the file <configuration>`, where ``ogc.port``
is ``port`` under ``[ogc]``. ``twistd gamelobby --help`` prints the same list.

- Times are in seconds, and sizes in bytes.
- In a limit, an *address* is one IPv4 address or one IPv6 /64.
- A *live* setting changes on reload. The others need a restart.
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
