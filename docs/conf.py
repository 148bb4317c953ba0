"""Sphinx's settings. ``make docs`` builds the site into build/docs/html."""

import re
from typing import Any

from sphinx.application import Sphinx

import arrayclust

project = html_title = "arrayclust"
release = arrayclust.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "numpydoc", "sphinx_copybutton"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes = False  # "auto" must stay as it is typed
myst_heading_anchors = 3

autodoc_typehints = "none"
autosummary_ignore_module_all = False
# Windows and macOS would give it the file of the class DBSCAN.
autosummary_filename_map = {"arrayclust.dbscan": "arrayclust.dbscan-function"}
numpydoc_show_class_members = False

html_theme = "furo"
html_show_copyright = html_copy_source = False
copybutton_exclude = ".gp, .go"


def skip_routing(app: Sphinx, what: str, name: str, *_: Any) -> bool | None:
    """Leave out the methods for metadata routing, which scikit-learn adds to every estimator."""
    return bool(re.fullmatch(r"set_\w+_request|get_metadata_routing", name)) or None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_routing)
