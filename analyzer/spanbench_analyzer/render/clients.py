"""What each mode costs under each client, and where their orders part."""

from collections.abc import Mapping

from spanbench_analyzer.findings.clients import ClientSaving
from spanbench_analyzer.findings.ranking import Ranking
from spanbench_core.settings import Client
from .figures import dollars, interval, number, saved
from .formats.document import Block, Bullets, Heading, Table


def client_text(client: Client) -> str:
    prompt = (
        f"a prompt of {client.prompt_tokens:,} tokens" if client.prompt_tokens else "no prompt of its own"
    )
    schemas = "loads schemas on demand" if client.on_demand else "sends every schema"
    return f"an agent that has {prompt}, {schemas} and {'caches' if client.cache else 'has no cache'}"


def client_blocks(ranking: Ranking, clients: Mapping[str, Client], in_full: bool) -> list[Block]:
    if not ranking.cheapest:
        return []

    def cell(mode: str, own: ClientSaving) -> str:
        return dollars(own.cost_usd) + f" ({saved(own.savings_pct)})" * (mode != ranking.against)

    rows = [[entry.mode, *(cell(entry.mode, own) for own in entry.clients)] for entry in ranking.modes]
    table = Table(["mode", *clients], rows, "l" + "r" * len(clients))
    if in_full:
        rows = [
            [
                name,
                entry.mode,
                number(own.tokens),
                cell(entry.mode, own),
                interval(own.ci95) * (entry.mode != ranking.against),
            ]
            for place, name in enumerate(clients)
            for entry, own in sorted(
                ((e, e.clients[place]) for e in ranking.modes), key=lambda pair: pair[1].cost_usd
            )
        ]
        table = Table(["client", "mode", "input tokens", "cost", "95% interval"], rows, "llrrr")
    about = [f"{name} is {client_text(own)}, at {price_text(own)}." for name, own in clients.items()]
    return [Heading("Estimated dollars, by client"), table, Bullets(about)]


def price_text(client: Client) -> str:
    return f"${client.price.input:g} and ${client.price.output:g} a million tokens in and out"


def disagreement_text(ranking: Ranking) -> str:
    """Empty where every client's cheapest mode is the one that reads least."""
    clients: dict[str, list[str]] = {}
    for client, mode in ranking.cheapest.items():
        clients.setdefault(mode, []).append(client)
    if not clients or ranking.winner == ranking.modes[0].mode:
        return ""
    if ranking.winner:
        return (
            f"{ranking.winner} is the cheapest for every client, though {ranking.modes[0].mode} reads less."
        )
    firsts = ", and ".join(f"{mode} for {' and '.join(names)}" for mode, names in clients.items())
    flips = [
        f"For {flip.client}, {flip.above} is cheaper than {flip.below} once the agent's own prompt is over "
        f"{flip.prompt_tokens:,} tokens."
        for flip in ranking.flips
    ]
    no_flip = "No size of prompt changes that: it turns on the cache, the prices or how schemas are sent."
    return " ".join([f"The cheapest mode depends on the client: {firsts}.", *(flips or [no_flip])])
