"""What steps are made of: the two kinds of step, the data that each sees, and the code that applies their verdicts."""
