"""The engine: kernels, features, sums over row blocks, and null distributions."""
