-- One row per measurement: the columns of `measurements`, and what only the judge needs. The logs of every release,
-- and baselines that a file states, enter the gate through this one view.
-- Reads: spans, _requests, _traced_requests, _statements
CREATE VIEW _measurements AS
WITH counts AS (
    SELECT measurement_id, list_sort(list(db_queries)) AS queries, list_sort(list(outgoing_calls) FILTER (outgoing_calls IS NOT NULL)) AS calls
    FROM _traced_requests
    GROUP BY measurement_id
),
logged AS (
    SELECT
        span_id,
        trace_id,
        timestamp,
        start_ns,
        attributes AS a,
        _requests.* EXCLUDE (measurement_id),
        if(a['spanbench.http.saw_no_query'] IS NULL, counts.queries, NULL) AS queries,
        calls,
        _statements.statements,
        a['spanbench.http.service'] AS service,
        CASE
            -- A median of whatever the log still holds would be a wrong number.
            WHEN coalesce(request_count, 0) <> coalesce(whole_count(a['spanbench.http.request_count']), 0)
                THEN {'type': 'log', 'text': sentence('lost_requests')}
            WHEN a['spanbench.http.problem'] IS NOT NULL THEN {'type': 'unsent', 'text': a['spanbench.http.problem']}
            WHEN service IS NULL OR good_count = 0 THEN coalesce(fatal_failure, first_failure)
            ELSE fatal_failure
        END AS failure,
        whole_count(a['spanbench.http.interval_rank']) AS interval_rank,
        amount(a['spanbench.http.precision_pct']) AS precision_pct,
        try(from_json(
            a['spanbench.http.bursts'],
            '[{"replies": "UINTEGER", "failures": "UINTEGER", "problem": "VARCHAR", "seconds": "DOUBLE", "cpu_s": "DOUBLE", "p95_ms": "DOUBLE"}]'
        )) AS bursts,
        map_concat(logged_rules(a), MAP {
            'chance': amount(a['spanbench.http.chance']),
            -- A page has few samples, so there the size of a far slower tail counts as evidence too.
            'far_chance': if(service IS NULL, 10 * amount(a['spanbench.http.chance']), NULL),
            'suspicion': amount(a['spanbench.http.suspicion'])
        }) AS rules,
        try(from_json(a['spanbench.http.asset_sizes'], '"MAP(VARCHAR, UBIGINT)"')) AS asset_sizes
    FROM spans
    LEFT JOIN _requests ON _requests.measurement_id = span_id
    LEFT JOIN counts ON counts.measurement_id = span_id
    LEFT JOIN _statements ON _statements.measurement_id = span_id
    WHERE kind = 'http_measurement'
),
-- A baseline that is only a file has no requests, and states its figures.
figures AS (
    SELECT
        * EXCLUDE (ttfbs, totals),
        if(failure IS NULL, logged.ttfbs, NULL) AS ttfbs,
        if(failure IS NULL, logged.totals, NULL) AS totals,
        coalesce(good_count, whole_count(a['spanbench.http.stated.sample_count'])) AS sample_count,
        coalesce(
            sent_count + coalesce(list_sum([b.replies FOR b IN bursts]), 0), whole_count(a['spanbench.http.stated.reply_count'])
        )::BIGINT AS replies,
        coalesce(
            sent_count - good_count + coalesce(list_sum([b.failures FOR b IN bursts]), 0),
            whole_count(a['spanbench.http.stated.error_count'])
        )::BIGINT AS errors,
        [(b.replies::BIGINT - b.failures) / b.seconds FOR b IN bursts IF b.seconds > 0] AS rates,
        service IS NOT NULL AND coalesce(failure.type, '') NOT IN ('log', 'timeout') AS counts_errors
    FROM logged
)
SELECT
    span_id AS measurement_id,
    trace_id,
    timestamp,
    start_ns,
    a['spanbench.http.purpose'] AS purpose,
    a['spanbench.http.task'] AS task,
    service,
    a['spanbench.http.service_report'] AS service_report_id,
    a['spanbench.http.name'] AS name,
    coalesce(a['spanbench.http.route'], name) AS route,
    a['url.full'] AS url,
    a['spanbench.http.url_key'] AS url_key,
    a['spanbench.http.url_fingerprint'] AS url_fingerprint,
    path_of(url) AS own_path,
    a['spanbench.http.revision'] AS revision,
    a['http.request.method'] AS method,
    page_key(service, name, method, url_key) AS page_key,
    try_cast(a['spanbench.http.compressed'] AS BOOLEAN) AS compressed,
    a['spanbench.http.source_file'] AS source_file,
    a['spanbench.http.machine'] AS machine,
    whole_count(a['spanbench.http.machine_speed']) AS machine_speed,
    coalesce(if(failure IS NULL, good_status, NULL), last_status, whole_count(a['spanbench.http.stated.status'])) AS status,
    whole_count(a['spanbench.http.expected_status']) AS expected_status,
    coalesce(a['spanbench.http.has_expect'] = 'true', false) AS has_expect,
    a['spanbench.http.only_base_has'] AS only_base_has,
    a['spanbench.http.is_gone'] IS NOT NULL AS is_gone,
    coalesce(body_type, a['spanbench.http.stated.content_type']) AS content_type,
    coalesce(body_encoding, a['spanbench.http.stated.content_encoding']) AS content_encoding,
    coalesce(
        if(host_of(final_url) = host_of(url), '', host_of(final_url)) || path_of(final_url), a['spanbench.http.stated.final_path']
    ) AS final_path,
    sample_count,
    -- Times are logged in whole microseconds, so rounding only removes binary error.
    round(coalesce(list_median(ttfbs), amount(a['spanbench.http.stated.ttfb_ms'])), 6) AS ttfb_ms,
    round(coalesce(list_median(totals), amount(a['spanbench.http.stated.total_ms'])), 6) AS total_ms,
    ttfbs[interval_rank] AS ttfb_low_ms,
    ttfbs[-interval_rank] AS ttfb_high_ms,
    totals[interval_rank] AS total_low_ms,
    totals[-interval_rank] AS total_high_ms,
    -- Nearest rank. Below 20 samples that is just the slowest request.
    CASE WHEN sample_count >= 20 THEN (sample_count * 95 + 99) // 100 END AS p95_rank,
    ttfbs[p95_rank] AS ttfb_p95_ms,
    coalesce(totals[p95_rank], amount(a['spanbench.http.stated.total_p95_ms'])) AS total_p95_ms,
    coalesce(totals[p95_rank + 1:], try_cast(a['spanbench.http.stated.slowest_ms'] AS DOUBLE[])) AS slowest_ms,
    if(failure IS NULL, coalesce(body_bytes, whole_count(a['spanbench.http.stated.size_bytes'])), NULL) AS size_bytes,
    if(failure IS NULL, coalesce(asset_bytes, whole_count(a['spanbench.http.stated.bundle_bytes'])), NULL) AS bundle_bytes,
    whole_count(a['spanbench.http.skipped_scripts']) AS skipped_scripts,
    asset_sizes,
    whole_count(coalesce(list_sum(map_values(asset_sizes))::TEXT, a['spanbench.http.stated.assets_bytes'])) AS assets_bytes,
    if(counts_errors, replies, NULL) AS reply_count,
    if(counts_errors, errors, NULL) AS error_count,
    round(share_pct(error_count, reply_count), 3) AS error_pct,
    if(counts_errors, coalesce(failed_sample.text, present([b.problem FOR b IN bursts])[1]), NULL) AS first_error,
    whole_count(a['spanbench.http.concurrency']) AS concurrency,
    round(coalesce(
        list_median(rates),
        amount(a['spanbench.http.stated.throughput_rps'])
    ), 1) AS throughput_rps,
    round(list_median([b.p95_ms FOR b IN bursts]), 3) AS load_p95_ms,
    round(100 * list_median([b.cpu_s / nullif(b.seconds, 0) FOR b IN bursts])) AS client_cpu_pct,
    coalesce(queries[(len(queries) + 1) // 2], whole_count(a['spanbench.http.stated.db_queries'])) AS db_queries,
    coalesce(calls[(len(calls) + 1) // 2], whole_count(a['spanbench.http.stated.outgoing_calls'])) AS outgoing_calls,
    coalesce(figures.statements, []) AS statements,
    try(from_json(a['spanbench.http.reply_differences'], '[{"kind": "VARCHAR", "place": "VARCHAR"}]')) AS reply_differences,
    a['spanbench.http.reply_rule'] AS reply_rule,
    whole_count(a['spanbench.http.leak_passes']) AS leak_passes,
    failure.type AS error_type,
    failure.text AS problem,
    map_concat(MAP {
        'ttfb_ms': coalesce(ttfbs, [ttfb_ms]),
        -- A file states only a median, a p95 and the totals over that, which is all that the judge asks of a base.
        'total_ms': coalesce(totals, CASE WHEN p95_rank < 1e5 AND total_p95_ms >= total_ms THEN
            list_resize([total_ms], p95_rank - 1, total_ms) || [total_p95_ms]
                || list_resize(coalesce(slowest_ms, []), sample_count - p95_rank, total_p95_ms)
        END, [total_ms]),
        'size_bytes': coalesce(if(failure IS NULL, sizes, NULL), [size_bytes]),
        'bundle_bytes': [bundle_bytes],
        'error_pct': CASE WHEN error_count <= reply_count AND reply_count < 1e7
            THEN list_resize(list_resize([1], error_count, 1), reply_count, 0) END,
        'throughput_rps': coalesce(rates, [throughput_rps]),
        'db_queries': coalesce(queries, [db_queries]),
        'outgoing_calls': coalesce(calls, [outgoing_calls]),
        'assets_bytes': [assets_bytes]
    }::MAP(VARCHAR, DOUBLE[]), map_from_entries(
        [(entry.key, try(from_json(entry.value, '["DOUBLE"]'))) FOR entry IN prefixed(a, 'spanbench.samples.')]
    )) AS samples,
    rules,
    from_json(to_json(rules), '{
        "ttfb_ratio": "DOUBLE", "total_ratio": "DOUBLE", "size_ratio": "DOUBLE", "bundle_ratio": "DOUBLE", "ttfb_ms": "DOUBLE",
        "total_ms": "DOUBLE", "noise_floor_ms": "DOUBLE", "tail_ratio": "DOUBLE", "throughput_ratio": "DOUBLE", "count_ratio": "DOUBLE",
        "count_floor": "DOUBLE", "assets_ratio": "DOUBLE", "assets_bytes": "DOUBLE", "least_size_pct": "DOUBLE"
    }') AS thresholds,
    logged_acceptances(a) AS acceptances,
    logged_allowed(a) AS allowed,
    present([
        CASE WHEN ttfb_ms > rules['ttfb_ms'] THEN 'ttfb' END,
        CASE WHEN total_ms > rules['total_ms'] THEN 'total' END,
        CASE WHEN assets_bytes > rules['assets_bytes'] THEN 'assets' END
    ]) AS over_ceiling,
    present([
        CASE WHEN greatest(ttfb_ms - ttfb_low_ms, ttfb_high_ms - ttfb_ms) > ttfb_ms * precision_pct / 100
            OR greatest(total_ms - total_low_ms, total_high_ms - total_ms) > total_ms * precision_pct / 100
        THEN format(sentence('wide_interval'), sample_count, precision_pct) END,
        CASE WHEN failure IS NULL AND sample_count < 6 AND assets_bytes IS NULL
            THEN format(sentence(if(sample_count = 1, 'one_sample', 'few_samples')), sample_count) END,
        CASE WHEN status BETWEEN 300 AND 399 AND status <> 304 AND expected_status IS NULL
            THEN format(sentence(if(service IS NULL, 'page_redirects', 'route_redirects')), status) END,
        CASE WHEN client_cpu_pct >= 70 THEN sentence('client_bottleneck') END
    ]) || text_list(a['spanbench.caveats']) AS caveats
FROM figures;
