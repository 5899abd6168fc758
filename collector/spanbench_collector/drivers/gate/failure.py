"""The one way in which measuring a service breaks off."""


class ServiceFailed(Exception):
    """The service cannot be measured. That is a verdict of ERROR, and not bad input."""

    def __init__(self, problem: str, output: str = "", excerpt: str = "") -> None:
        super().__init__(problem)
        self.output, self.excerpt = output, excerpt
