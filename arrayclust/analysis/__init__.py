"""From a table to an explained answer: choosing parameters and describing clusters."""

from arrayclust.analysis.auto.estimator import AutoCluster
from arrayclust.analysis.description import Description, describe
from arrayclust.analysis.search import sweep
from arrayclust.analysis.sweep_table import Sweep

__all__ = ["AutoCluster", "Description", "Sweep", "describe", "sweep"]
