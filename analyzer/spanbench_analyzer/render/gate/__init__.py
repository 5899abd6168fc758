"""What the HTTP gate says of pages and services."""
