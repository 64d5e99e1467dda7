"""The best policy in hindsight (Definition 1)."""
