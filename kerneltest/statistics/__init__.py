"""Statistics measured on the rows, with what a null distribution needs to know of them."""
