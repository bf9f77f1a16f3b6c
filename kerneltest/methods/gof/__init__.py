"""`gof`: whether a model fits."""
