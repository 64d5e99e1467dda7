"""The search for the oblivious loss sequence that is worst for a learner."""
