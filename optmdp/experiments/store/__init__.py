"""A folder of results: its records, which of them are current, and the tables beside them."""
