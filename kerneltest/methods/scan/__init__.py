"""`scan`: which pairs of columns are dependent."""
