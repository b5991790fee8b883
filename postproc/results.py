"""Provides `from results import Result` when postproc/ is on PYTHONPATH."""

from pdeml.results import Result

__all__ = ["Result"]
