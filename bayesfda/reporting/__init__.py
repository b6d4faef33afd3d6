"""The report: one HTML file that opens offline."""

from bayesfda.reporting.page import report

__all__ = ["report"]
