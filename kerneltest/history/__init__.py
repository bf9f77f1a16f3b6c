"""Past batches as summaries, and how unusual a new one is among them."""
