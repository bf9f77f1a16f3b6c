"""The parts of the goodness-of-fit test."""
