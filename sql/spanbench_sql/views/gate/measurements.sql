-- One row per URL, route or folder of assets that a baseline or check measured, or per baseline file that a check used.
-- Reads: _measurements
CREATE VIEW measurements AS
SELECT
    measurement_id,  -- For a page's baseline, also the report_id of its brain file.
    timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    purpose,  -- baseline, check, or against for the other side of a check.
    task,  -- The brain's task.
    name,  -- --name, a route's name, or assets.
    url,  -- With credentials masked. For assets, their folder.
    url_key,  -- Equal for two spellings of one URL.
    url_fingerprint,  -- Changes with a masked part of the URL.
    revision,  -- --label, else the git commit.
    method,  -- Such as GET.
    page_key,  -- Equal for measurements that share a baseline: the name, else method and URL.
    compressed,  -- Whether compression was asked for.
    source_file,  -- The baseline file that stated the figures; null if measured.
    status,  -- Of the last reply.
    sample_count,  -- Without warm-ups and failures.
    ttfb_ms,  -- The median. Every time and size is null when the measurement failed.
    ttfb_low_ms,  -- The median's 95% interval; null below 6 samples.
    ttfb_high_ms,  -- Its other end.
    ttfb_p95_ms,  -- By nearest rank; null below 20 samples.
    total_ms,  -- The median.
    total_low_ms,  -- The median's 95% interval; null below 6 samples.
    total_high_ms,  -- Its other end.
    total_p95_ms,  -- By nearest rank; null below 20 samples. The metric `tail` judges it.
    size_bytes,  -- The median size of the body.
    bundle_bytes,  -- The sum of the page's scripts and stylesheets; null without --bundle.
    error_type,  -- timeout, connection, status, expect, bundle, unsent or log; null when all went well, or for a route some of it.
    problem,  -- The same, in words.
    thresholds,  -- Those in force when it was made.
    over_ceiling,  -- The metrics that are over their ceilings.
    caveats,  -- Reasons for doubt.
    service,  -- The service's name; null for a page.
    service_report_id,  -- The baseline or check of that service which it is a part of.
    machine,  -- The system, cores and processor that it was made on.
    machine_speed,  -- How fast that was running: the MB that one thread hashed in a second.
    content_type,  -- Of most replies.
    content_encoding,  -- Such as gzip.
    final_path,  -- Where redirects led, with * for an id; null without any.
    slowest_ms,  -- The totals that are over the p95.
    reply_count,  -- Of a route: its samples and the requests of its load.
    error_count,  -- Those of them that failed or lacked `expect`.
    error_pct,  -- The same, as a share.
    first_error,  -- What was wrong with the first.
    concurrency,  -- The users of the load; null without one.
    throughput_rps,  -- Good replies a second, in the median burst of the load.
    load_p95_ms,  -- The p95 under that load.
    client_cpu_pct,  -- How much of one core our own client needed for it.
    db_queries,  -- The median count under one request; null when the server sent no spans.
    outgoing_calls,  -- Likewise.
    assets_bytes,  -- The compressed weight of the service's assets.
    acceptances  -- The regressions that the settings accepted: metric, figure or ratio, and reason.
FROM _measurements;
