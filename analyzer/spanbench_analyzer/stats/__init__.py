"""Intervals, change points, and the one judge. Pure functions of numbers."""
