"""Equal tuning of an experiment's learners, and their comparison on instances held out from it."""
