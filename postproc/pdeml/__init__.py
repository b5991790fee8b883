"""Run pdeml from Python, and read, compare and plot its results."""
