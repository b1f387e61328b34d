"""The manual as a site: `make docs`."""

import jaxrs

project, release = "jaxrs", jaxrs.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "jaxrs", False
myst_heading_anchors = 3
myst_fence_as_directive = ["math"]
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "member-order": "bysource"}
napoleon_use_ivar = True


def _hide_constructors(app, what, name, value, options, signature, returned):
    """Only the library makes its results."""
    made = (jaxrs.State, jaxrs.Curve, jaxrs.Diagram, jaxrs.Optimum, jaxrs.Status)
    return ("", None) if value in made else None


def setup(app):
    app.connect("autodoc-process-signature", _hide_constructors)
