"""Kernels, and the features that stand for them."""
