"""`interaction`: whether three or more variables split into independent groups."""
