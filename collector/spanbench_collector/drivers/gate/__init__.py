"""A check: two sides, the terms that they are held to, and the same routes and scenarios measured on each."""
