"""The HTTP gate's results, as the views give them."""
