"""The HTTP probe: times requests as curl does, decides how many to make, and turns them into spans."""
