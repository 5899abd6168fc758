"""The recording gateway: a loopback address that stands in for the models' APIs."""
