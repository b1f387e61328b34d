"""The manual as a site: `make docs`."""

import re

import jaxrs

project, release = "jaxrs", jaxrs.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
extensions += ["sphinx_gallery.gen_gallery"]
exclude_patterns = ["gallery"]
sphinx_gallery_conf = {
    "examples_dirs": "gallery",
    "gallery_dirs": "drawn",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}
html_theme, html_title, html_show_copyright = "furo", "jaxrs", False
html_static_path, html_css_files = ["wide.css"], ["wide.css"]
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


def _link_to_the_drawn_gallery(app, *arguments):
    """In the checkout a page links to a script, and in the site to the page that is made of it."""
    text = arguments[-1]
    text[0] = text[0].replace("gallery/index.md", "drawn/index.rst")
    text[0] = re.sub(r"gallery/(plot_\w+)\.py\)", r"drawn/\1.rst)", text[0])


def setup(app):
    app.connect("source-read", _link_to_the_drawn_gallery)
    app.connect("include-read", _link_to_the_drawn_gallery)
    app.connect("autodoc-process-signature", _hide_constructors)
