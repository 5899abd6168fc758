"""What every part shares: errors, reading users' files, settings, the store's layout and the vocabulary."""
