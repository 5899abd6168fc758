"""What users write by hand (scenarios and settings), how any file of theirs is read, and the corpus."""
