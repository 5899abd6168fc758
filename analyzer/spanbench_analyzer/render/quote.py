"""A comparison in sentences that can be published, with all that it rests on."""

from collections.abc import Mapping

from spanbench_analyzer.findings.savings import Comparison, Figures
from spanbench_core.settings import Client
from .clients import client_text, price_text
from .figures import counted, duration, interval, saved, short_revision

_TOKENS = {
    "input_tokens": "real input tokens",
    "context_proxy": "estimated context tokens (schemas and results as each turn resends them, characters / 4)",
    "token_proxy": "estimated tool-result tokens (characters / 4)",
}
_READINGS = {
    "input_tokens": "by real input tokens",
    "context_proxy": "by the context proxy",
    "token_proxy": "by tool results alone",
    "cached": "with cached resends at a tenth of the price",
    "structured": "where a client hands the model structuredContent in place of the text",
}


def quote(
    comparison: Comparison,
    baseline_mode: str,
    clients: Mapping[str, Client],
    fewest_runs: int,
    losses: int,
    is_warm: bool,
    labels: dict[str, list[str]],
    revisions: list[str],
    fixed_chars: int,
) -> str:
    saving, count = comparison.saving, comparison.scenario_count
    assert saving.ci95 and saving.savings_pct is not None
    bounds = interval(saving.ci95).replace("less", "fewer")
    used = f"{comparison.mode} used {_amount(saving)} {_TOKENS[comparison.headline]} than {baseline_mode}"
    if count == 1:  # Its interval shows only how runs vary, so it says nothing of other work.
        scope = f'In the one scenario "{comparison.scenarios[0].scenario_id}",'
        doubt = f"(95% interval of its runs {bounds}); this says nothing of other tasks"
    else:
        scope = f"Over {count:,} scenarios"
        doubt = f"(95% interval {bounds}); it used more in {losses or 'none'} of them"
        if comparison.headline_worst and (worst := comparison.headline_worst[0]).savings_pct < 0:
            doubt += f" (at worst {saved(worst.savings_pct)}, in {worst.scenario_id})"
    start = f"{scope} with at least {fewest_runs} runs per mode,"
    if comparison.clients:
        start = f"{start} {_by_client(comparison, baseline_mode, clients)} Leaving out any prompt,"
    sentences = [
        f"{start} {used} {doubt}, and {_setup(comparison, is_warm)}.",
        dissent_text(comparison),
    ]
    if comparison.structured:
        sentences.append(f"It used {_amount(comparison.structured)} {_READINGS['structured']}.")
    if comparison.headline != "input_tokens" and (real := comparison.input_tokens).savings_pct is not None:
        known_in = counted(real.scenario_count, "scenario")
        sentences.append(f"Real input tokens, known in {known_in}, were {_amount(real)}.")
    if comparison.headline == "token_proxy" and fixed_chars:
        sentences.append(
            f"That leaves out the {fixed_chars:,} characters of tool schemas and instructions "
            f"that {comparison.mode} adds to each request."
        )
    return " ".join(filter(None, [*sentences, _basis(labels, revisions)]))


def _by_client(comparison: Comparison, baseline_mode: str, clients: Mapping[str, Client]) -> str:
    clear = [
        f"{saved(own.savings_pct)} for {client_text(clients[own.client])} (95% interval {interval(own.ci95)})"
        for own in comparison.clients
        if own.is_clear
    ]
    others = [client_text(clients[own.client]) for own in comparison.clients if not own.is_clear]
    prices = " or ".join(dict.fromkeys(map(price_text, clients.values())))
    text = f"{comparison.mode} is estimated to cost, against {baseline_mode} and at {prices}: {'; '.join(clear)}."
    return text + f" No difference is shown for {', or for '.join(others)}." * bool(others)


def dissent_text(comparison: Comparison) -> str:
    """Empty when every reading agrees on which mode is the cheaper."""
    others = [f"{_amount(figures)} {_READINGS[name]}" for name, figures in comparison.dissent.items()]
    return f"The readings disagree: it used {', and '.join(others)}." if others else ""


def _amount(figures: Figures) -> str:
    return saved(figures.savings_pct or 0).replace("less", "fewer")


def _setup(comparison: Comparison, is_warm: bool) -> str:
    if comparison.setup_ms is not None:
        verb = "leave out" if is_warm else "include"
        return f"the figures {verb} a setup of {duration(comparison.setup_ms)}"
    in_part = any(result.setup_ms is not None for result in comparison.scenarios)
    return "the figures include a setup in some of them" if in_part else "no setup was recorded"


def _basis(labels: dict[str, list[str]], revisions: list[str]) -> str:
    models = " and ".join(labels["models"])
    agent = f"the model {models}" if models else "an agent whose model was not recorded"
    if "plan" in labels["driver"]:
        agent = "fixed plans" + (f" and {agent}" if models else ", with no model")
    versions = [*labels["servers"], *(f"revision {short_revision(revision)}" for revision in revisions[:3])]
    return f"The calls were chosen by {agent}." + (f" Versions: {', '.join(versions)}." if versions else "")
