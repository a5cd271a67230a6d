"""The study report, drawn from results.json alone. docs/report.md describes its parts.

`contents` lists the sections, which fill the tables and figures of `blocks`. `page` writes them as HTML,
and `export` as SVG, CSV and Word files.
"""

from wardround.server.report.page import render_page, render_summary, write_after_run

__all__ = ["render_page", "render_summary", "write_after_run"]
