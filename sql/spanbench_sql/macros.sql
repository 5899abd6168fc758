-- Conversions and sums that several views share. An attribute of the wrong type is unknown, never 0.
CREATE MACRO whole_count(text) AS
    CASE WHEN try_cast(text AS BIGINT) BETWEEN 0 AND 1000000000000 THEN try_cast(text AS BIGINT) END;
CREATE MACRO amount(text) AS
    CASE WHEN try_cast(text AS DOUBLE) BETWEEN 0 AND 1e15 THEN try_cast(text AS DOUBLE) END;
CREATE MACRO text_list(text) AS coalesce(try(from_json(text, '["VARCHAR"]')), []);
CREATE MACRO present(items) AS list_filter(items, lambda item: item IS NOT NULL);
CREATE MACRO iso_time(moment) AS strftime(moment, '%Y-%m-%dT%H:%M:%S.%fZ');

-- A note is a code that logic reads, a text that people read, and two counts to fill in the text.
CREATE MACRO note(code, applies, part := NULL, whole := NULL, detail := '') AS
    if(applies, {'code': code, 'text': sentence(code) || detail, 'part': part::BIGINT, 'whole': whole::BIGINT}, NULL);
-- The log holds a source's own caveats as text. Those that differ only in counts and ids get one code.
CREATE MACRO logged_note(text) AS
    {'code': 'logged:' || regexp_replace(text, '\w*\d\w*', '', 'g'), 'text': text, 'part': NULL::BIGINT, 'whole': NULL::BIGINT};
CREATE MACRO worded(notes) AS list_transform(notes, lambda n: if(n.part IS NULL, n.text, format(n.text, n.part, n.whole)));

-- Measurements of one page share a baseline and a history. A name stands for a URL that may change.
CREATE MACRO page_key(service, name, method, url_key) AS coalesce(
    'service ' || service || ' route ' || name, 'name ' || name, upper(coalesce(method, 'GET')) || ' ' || url_key
);
CREATE MACRO host_of(url) AS lower(regexp_extract(url, '^(?:\w+://)?(?:[^/?#]*@)?(\[[^]]*]|[^/:?#]*)', 1));
-- With * for each part that holds a digit, since a POST leads to a new id each time.
CREATE MACRO path_of(url) AS
    '/' || trim(regexp_replace(regexp_extract(url, '^(?:\w+://)?[^/?#]*([^?#]*)', 1), '[^/]*\d[^/]*', '*', 'g'), '/');

-- The attributes whose names begin alike, as a list of {key, value} without that beginning.
CREATE MACRO prefixed(attributes, prefix) AS
    [{'key': entry.key[len(prefix) + 1:], 'value': entry.value} FOR entry IN map_entries(attributes) IF starts_with(entry.key, prefix)];
-- What a route's measurement and a scenario's check both log.
CREATE MACRO logged_rules(attributes) AS
    map_from_entries([(rule.key, amount(rule.value)) FOR rule IN prefixed(attributes, 'spanbench.http.threshold.')]);
CREATE MACRO logged_acceptances(attributes) AS present(coalesce(try(from_json(
    attributes['spanbench.http.accepted'], '[{"metric": "VARCHAR", "figure": "DOUBLE", "ratio": "DOUBLE", "reason": "VARCHAR"}]'
)), []));
CREATE MACRO logged_allowed(attributes) AS
    coalesce(try(from_json(attributes['spanbench.http.allowed'], '"MAP(VARCHAR, VARCHAR)"')), MAP {});

-- A total with an unknown part is unknown.
CREATE MACRO total(part) AS CASE WHEN count(part) = count(*) THEN try_cast(sum(part) AS BIGINT) END;
-- The sum of the parts that are known, which is a lower bound.
CREATE MACRO known(part) AS try_cast(sum(part) AS BIGINT);
CREATE MACRO share_pct(part, whole) AS round(100 * part / nullif(whole, 0), 6);

-- Over a list of {start_ns, end_ns}: whether one holds a span, and how much they cover up to a moment.
CREATE MACRO is_within(stretches, from_ns, to_ns) AS
    coalesce(len(list_filter(stretches, lambda s: s.start_ns <= from_ns AND to_ns <= s.end_ns)) > 0, false);
CREATE MACRO covered_ns(stretches, until_ns) AS
    coalesce(list_sum(list_transform(stretches, lambda s: greatest(0, least(s.end_ns, until_ns) - s.start_ns))), 0);

CREATE MACRO attribute_map(keys, texts) AS coalesce(
    try(map(keys, texts)),
    -- A map refuses a null or repeated key.
    map_from_entries(list_filter(list_zip(keys, texts), lambda pair, i: list_position(keys, pair[1]) = i AND pair[1] IS NOT NULL))
);

-- Names a row of prices for the cache. Its rank moves whenever the log gains a model.
CREATE MACRO rate_key(rate) AS hash(rate.model, rate.tier, rate.provider, rate.region, rate.since, rate.from_minute, rate.above_tokens);
CREATE MACRO server_in(tool_name) AS nullif(regexp_extract(tool_name, '^mcp__(.+?)__', 1), '');

-- A report on a period or a branch puts its own condition on model calls here.
CREATE MACRO is_selected(moment, on_branch) AS true;
-- A profile of scripted runs counts their estimates.
CREATE MACRO is_billed(is_scripted) AS NOT is_scripted;
CREATE MACRO usd(parts) AS round(fsum(parts), 8);
