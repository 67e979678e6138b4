"""Sphinx's settings."""

import gamelobby

project = "gamelobby"
release = gamelobby.__version__
extensions = ["sphinx.ext.autodoc", "repoze.sphinx.autointerface"]
exclude_patterns = ["_build", "examples"]
# autointerface extends the classes that Sphinx 9 uses only on request.
autodoc_use_legacy_class_based = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"
html_show_copyright = False
# Two hyphens begin a flag, and must not become a dash.
smartquotes_action = "qe"
