-- One row per case, and one for each whole check, as the judge gives them.
-- Reads: nothing
CREATE VIEW _judged AS
SELECT unnest(from_json(judged(), '[{
    "report_id": "VARCHAR", "check_id": "VARCHAR", "name": "VARCHAR", "measurement_id": "VARCHAR", "baseline_id": "VARCHAR",
    "baseline_file": "VARCHAR", "verdict": "VARCHAR", "problem": "VARCHAR", "regressed": ["VARCHAR"], "improved": ["VARCHAR"],
    "accepted": ["VARCHAR"], "caveats": ["VARCHAR"], "is_compared": "BOOLEAN",
    "metrics": [{
        "metric": "VARCHAR", "position": "BIGINT", "verdict": "VARCHAR", "baseline": "DOUBLE", "current": "DOUBLE",
        "delta_pct": "DOUBLE", "limit": "DOUBLE", "hits": "BIGINT", "is_within_chance": "BOOLEAN", "accepted": "VARCHAR"
    }]
}]'), max_depth := 2);
