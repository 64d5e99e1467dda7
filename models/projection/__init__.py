"""The projection step of UOB-REPS."""
