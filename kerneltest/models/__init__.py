"""Model families for `gof`: each can score, fit and sample."""
