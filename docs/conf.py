"""Sphinx's settings, and the reference of settings, made from their declarations."""

from sphinx.util.docutils import SphinxDirective

import gamelobby
from gamelobby._assembly import configuration, find_protocols
from gamelobby._options import options_of

project = "gamelobby"
release = gamelobby.__version__
extensions = ["sphinx.ext.autodoc", "repoze.sphinx.autointerface"]
exclude_patterns = ["_build", "examples"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_show_copyright = False


class SettingsReference(SphinxDirective):
    def run(self):
        lines = []
        for section in configuration(find_protocols()).sections:
            lines += [f".. rubric:: {section.title}", ""]
            for option in options_of(section):
                value = "" if option.kind is bool else f" {option.declared.metavar}"
                text = option.help.replace("--", "\\--")
                live = " Changes on reload." if option.declared.live else ""
                term = f"``{option.flag}{value}``, ``{option.dotted_key}``"
                lines += [term, f"    {text}{live}", ""]
        return self.parse_text_to_nodes("\n".join(lines))


def setup(app):
    app.add_directive("settings-reference", SettingsReference)
