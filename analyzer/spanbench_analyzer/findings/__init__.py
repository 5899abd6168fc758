"""What the log shows, as data with no wording."""
