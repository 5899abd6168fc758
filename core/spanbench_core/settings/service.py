"""The settings under [service]: how to build, start and log in to it, and which routes to gate."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from spanbench_core.fields import Name
from spanbench_core.settings.check import Acceptance
from spanbench_core.settings.http import RuleChanges, Seconds

MAX_ROUTES = 500
MAX_STEPS = 50
ASSETS = "assets"  # In the place of a route's name.
SERVER = "the server"  # Likewise, for what belongs to no one route.
UNNAMED = "service"  # The name of one that has none, and is at the root of its repository.


class Step(RuleChanges, kw_only=True):
    """A request to the service. In a header or a body, ${NAME} is that variable of the environment."""

    path: Name
    method: Name | None = None
    json: Any = None
    data: str | None = None
    headers: dict[str, str] = {}
    capture: dict[str, Name] = {}  # What to take from the reply, by the name that {name} then stands for.

    def __post_init__(self) -> None:
        if "://" in self.path.partition("?")[0]:
            raise ValueError('a path is the part after the host, such as "/orders"')
        if self.json is not None and self.data is not None:
            raise ValueError('"json" and "data" are both a body, so give only one')
        self.path = "/" + self.path.strip().removeprefix("/")

    @property
    def verb(self) -> str:
        return (self.method or ("GET" if self.json is None and self.data is None else "POST")).strip().upper()

    @property
    def writes(self) -> bool:
        return self.verb not in ("GET", "HEAD", "OPTIONS")

    @property
    def template(self) -> list[Any]:
        """All that it cannot be sent without."""
        return [self.path, self.json, self.data]


class Login(Step, kw_only=True):
    bearer: Name | None = None  # The field of the JSON reply that holds a token, such as "data.token".


class Route(Step, kw_only=True):
    name: Name | None = None
    expect: Name | None = None  # Must be in the body.
    status: Annotated[int, Meta(ge=100, le=599)] | None = None  # By default, any below 300, or 304.
    concurrency: Annotated[int, Meta(ge=1, le=512)] | None = None
    follow: bool = False
    compressed: bool = False
    bundle: bool = False


class Journey(Struct):
    name: Name
    steps: Annotated[list[Route], Meta(min_length=1, max_length=MAX_STEPS)]


class Service(RuleChanges, kw_only=True):
    name: Name | None = None
    build: list[str] = []
    setup: list[str] = []
    start: list[str] = []
    teardown: list[str] = []
    database: Name | None = None  # "postgres", "shared", or the URL of a PostgreSQL server.
    url: Name | None = None  # Of a server that is already up, in place of `start`.
    ready: Name | None = None  # A path that answers once it is. By default, any reply to / will do.
    env: dict[str, str] = {}
    copy: list[Name] = []  # What git ignores and each side needs all the same.
    build_timeout_s: Seconds = 900.0
    start_timeout_s: Seconds = 60.0
    assets: Name | None = None
    login: Annotated[list[Login], Meta(max_length=MAX_STEPS)] = []
    headers: dict[str, str] = {}
    routes: Annotated[list[Route], Meta(max_length=MAX_ROUTES)] = []
    journeys: Annotated[list[Journey], Meta(max_length=MAX_ROUTES)] = []
    accept: list[Acceptance] = []

    def __post_init__(self) -> None:
        word = (self.database or "").strip().lower()
        if word in ("postgres", "postgresql", "shared"):
            self.database = word.removesuffix("ql")
        elif word and not word.startswith(("postgres://", "postgresql://", "${")):
            raise ValueError('"database" is "postgres", "shared", or a URL that starts with postgresql://')
