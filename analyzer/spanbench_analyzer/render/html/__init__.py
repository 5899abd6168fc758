"""The summary as one HTML page that needs no network and runs no script."""

from spanbench_analyzer.render.html.page import summary_page

__all__ = ["summary_page"]
