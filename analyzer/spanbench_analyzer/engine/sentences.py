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
}
