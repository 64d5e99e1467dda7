"""The Agent: a learner in the user's own loop, with its journal, logs and live play."""
