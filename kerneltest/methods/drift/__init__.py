"""`drift`: whether two tables come from one distribution."""
