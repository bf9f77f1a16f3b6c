"""Learning a baseline, judging a batch by one, and replaying a history."""
