"""`indep`: whether two variables are independent, perhaps given others."""
