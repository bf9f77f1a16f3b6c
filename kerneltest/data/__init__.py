"""Typed columns, their samples, and sums over their rows."""
