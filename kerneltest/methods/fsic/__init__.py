"""`fsic`: where two variables depend on each other."""
