"""What model calls cost, and what caused it."""
