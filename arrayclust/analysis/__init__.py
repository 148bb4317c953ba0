"""From a table to an explained answer: choosing parameters and describing clusters."""

from arrayclust.analysis.description import Description, describe
from arrayclust.analysis.search import sweep
from arrayclust.analysis.sweep_table import Sweep

__all__ = ["Description", "Sweep", "describe", "sweep"]
