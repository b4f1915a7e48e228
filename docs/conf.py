"""Sphinx's settings."""

import shutil
from pathlib import Path

# Sphinx reads only this folder, and Git on Windows makes no symbolic links.
_vignettes = Path(__file__).with_name("vignettes")
shutil.rmtree(_vignettes, ignore_errors=True)
shutil.copytree(Path(__file__).parents[1] / "vignettes", _vignettes)

project = "bayesformula"
copyright = "2027, the bayesformula developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = [
    "_build",
    "jupyter_execute",
    "conf.py",
    "benchmark-results.md",
    "**/quickstart.py",
]

html_theme = "pydata_sphinx_theme"
# Tables and code need the width.
html_theme_options = {"secondary_sidebar_items": {"**": [], "api": ["page-toc"]}}
html_title = project
html_show_sourcelink = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 300
nb_merge_streams = True

autodoc_typehints = "none"
autodoc_member_order = "groupwise"
numpydoc_show_class_members = False
default_role = "py:obj"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
