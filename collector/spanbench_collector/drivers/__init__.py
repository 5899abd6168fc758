"""What makes calls itself: the HTTP probe, and experiments."""
