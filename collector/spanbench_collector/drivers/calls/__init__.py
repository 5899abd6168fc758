"""Makes a run's tool calls itself: from a plan, or as a model asks for them."""
