"""Rules that every row or every batch of a table obeys: what they are, how they are spelt, learned and checked."""
