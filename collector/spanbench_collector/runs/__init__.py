"""A run's identity, and how spans come to belong to it."""
