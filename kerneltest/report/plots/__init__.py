"""Plots. Each result has a list of panels, which a figure sets side by side and a page shows one by one."""
