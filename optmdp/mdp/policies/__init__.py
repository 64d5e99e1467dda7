"""Policies: what they are, the rules that make them from costs, and their files."""
