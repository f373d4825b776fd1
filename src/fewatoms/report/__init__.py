"""Ways to see a result: an HTML page, the removed noise, and a plot of what was learned."""

from fewatoms.report.page import Report
from fewatoms.report.pictures import write_learning_plot
from fewatoms.report.residual import Residual

__all__ = ["Report", "Residual", "write_learning_plot"]
