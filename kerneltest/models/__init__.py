"""Model families for `gof` and `fit`, behind one protocol."""
