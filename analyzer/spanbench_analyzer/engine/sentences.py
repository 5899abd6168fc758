"""The words of the views' caveats and reasons. A view gives a code, and the values for its {}."""

SENTENCES = {
    # Of a measurement.
    "lost_requests": "the log has lost some of the requests",
    "wide_interval": "After {} samples the median's 95% interval was still wider than ±{:g}%.",
    "one_sample": "With {} sample there is no interval, and noise may decide.",
    "few_samples": "With {} samples there is no interval, and noise may decide.",
    "page_redirects": "Status {} is a redirect. Add --follow to measure the page that it leads to.",
    "route_redirects": "Status {0} is a redirect, so the route's own work may not run. Log in, or give the route "
    "follow = true or status = {0}.",
    "client_bottleneck": "Our own client was the bottleneck of the load, so the true throughput is higher and "
    "a loss of it may be hidden.",
    # Reasons against a run's claim. One that ends in a space is followed by its detail.
    "failed": "the run failed",
    "incomplete": "the run is incomplete",
    "typed_times": "times were typed in, not measured",
    "scripted": "its model was a script, so its tokens and dollars are estimates",
    "unknown_times": "the time to a good answer or to full proof is unknown",
    "unknown_sizes": "result sizes are unknown",
    "unread": "its source holds calls that are not read, or lacks their usage",
    "partial_usage": "the usage of a model call is unknown, so its tokens are a lower bound",
    "unknown_quality": "answer quality is unknown",
    "low_quality": "answer quality is ",
    "internal": "marked internal: ",
    # A run's caveats.
    "no_end": "no end was logged: the run is still going, or was killed",
    "missing": "{} of its {} records are gone from the log: a file is missing, cut or damaged",
    "no_calls": "no tool calls were captured",
    "unsized": "result size unknown for {} of {} calls",
    "unlisted": "files unknown for {} of {} calls",
    "merged": "calls that several layers saw were merged",
    "unmatched": "layers saw calls that do not match in name and time, so a call may count twice",
    "no_usage": "a model call reported no usage",
    "evidence": "surfaced {} of {} pieces of expected evidence",
    "early": "a call or mark is dated before the run began, so it gives no time",
    "late_mark": "a mark was set after the run ended, so it gives no time",
    # Parts of a start.
    "system_prompt": "system prompt",
    "tools_of": "tools of ",
    # What a bill has no price for.
    "unnamed_model": "an unnamed model",
    "unpriced_output": "the output of ",
}
