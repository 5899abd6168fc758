"""Measures a whole service: builds and starts it, logs in, samples each route, and reads the server's spans."""
