"""What may be logged of a model's URL. Some gateways take their key in the path, and a key can look like anything."""

import re
from urllib.parse import unquote, urlsplit

from spanbench_collector.privacy.masking import MASK, mask
from .formats import MODEL_PATHS, model_in

_BESIDE = ("/models", "/embeddings", "/moderations", "/count_tokens", "/input_tokens", "/batches")
_KNOWN = {word for path in (*MODEL_PATHS, *_BESIDE) for word in path.split("/")} | {
    *("api", "openai", "anthropic", "chat", "model", "deployments", "projects", "locations", "publishers"),
    *("files", "images", "audio", "generate", "generations", "invoke", "cancel"),
}
_VERSION = re.compile(r"v\d(?:alpha|beta)?\d?")


def is_model_url(url: str) -> bool:
    return url.partition("?")[0].endswith((*MODEL_PATHS, *_BESIDE))


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}"


def shown_url(url: str) -> str:
    """With only the APIs' own words and the model's name in its path. It may be a path alone."""
    url, model = url.partition("?")[0], model_in(url)
    words = url.split("/")
    start = 3 if "://" in url else 0
    for place, word in enumerate(words[start:], start):
        is_model = model and words[place - 1] in ("model", "models") and unquote(word).startswith(model)
        words[place] = word if word in _KNOWN or _VERSION.fullmatch(word) or is_model else MASK
    return mask("/".join(words))
