"""The gate's attribute names. The comments name the kinds of span that have them."""

# On the first three kinds. It is the span id of the measurement; on a check, of the one being judged.
MEASUREMENT = "spanbench.http.measurement"

# Kinds "http_request" and "http_measurement".
URL = "url.full"  # Masked.
METHOD = "http.request.method"

# Kind "http_request". Times run from the start of the connection and include redirects, as curl's do.
# "sample", "warmup", "traced", "compared", "metered" or "redirect"; for a bundle "page" or "asset".
ROLE = "spanbench.http.role"
STATUS = "http.response.status_code"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
SIZE_BYTES = "http.response.body.size"
TTFB_MS = "spanbench.http.ttfb_ms"
TOTAL_MS = "spanbench.http.total_ms"
CONNECT_MS = "spanbench.http.connect_ms"  # The name lookup and the TCP handshake.
TLS_MS = "spanbench.http.tls_ms"  # The TLS handshake alone.
ERROR_TYPE = "error.type"  # "timeout", "connection", "status", "expect" or "bundle".
PROBLEM = "spanbench.http.problem"  # The same, in words.
ASSET = "spanbench.http.asset"  # An asset's path without its content hash, which outlives a build.
CONTENT_TYPE = "spanbench.http.content_type"  # Without its parameters; "none" when the reply names none.
CONTENT_ENCODING = "spanbench.http.content_encoding"
# Of a traced request, as JSON: a list of {kind, operation, count, self_ms, caller}. Absent when nothing told us.
# A query may also have its rows, its blocks, its plan, and `access`: by table, "search", "walk" or "scan".
SERVER_WORK = "spanbench.http.server_work"
HAS_NO_SPANS = "spanbench.http.has_no_spans"  # Only PostgreSQL told us, so its outgoing calls are unknown.

# Kind "http_measurement": the parent of its requests.
PURPOSE = "spanbench.http.purpose"  # "baseline", "check" or "against".
TASK = "spanbench.http.task"
NAME = "spanbench.http.name"
URL_KEY = "spanbench.http.url_key"  # Equal for URLs that share a baseline.
URL_FINGERPRINT = "spanbench.http.url_fingerprint"  # 16 bits that show when a masked part changed.
REVISION = "spanbench.http.revision"
COMPRESSED = "spanbench.http.compressed"
REQUEST_COUNT = "spanbench.http.request_count"  # Shows when the log has lost some.
INTERVAL_RANK = "spanbench.http.interval_rank"  # The median's interval ends at this sample from each end.
PRECISION_PCT = "spanbench.http.precision_pct"
MACHINE = "spanbench.http.machine"  # Its system, processor and cores.
MACHINE_SPEED = "spanbench.http.machine_speed"  # MB that one thread hashed in a second, around the sampling.
SKIPPED_SCRIPTS = "spanbench.http.skipped_scripts"  # Those that the page names and a browser does not load.
SOURCE_FILE = "spanbench.http.source_file"  # The baseline file that stated the figures; no requests then.
STATED_STATUS = "spanbench.http.stated.status"
STATED_SAMPLES = "spanbench.http.stated.sample_count"
STATED_TTFB_MS = "spanbench.http.stated.ttfb_ms"
STATED_TOTAL_MS = "spanbench.http.stated.total_ms"
STATED_SIZE_BYTES = "spanbench.http.stated.size_bytes"
STATED_BUNDLE_BYTES = "spanbench.http.stated.bundle_bytes"
STATED = "spanbench.http.stated."  # Prefix for the file's other figures, under their columns' names.
# Prefix for the thresholds in force, under their names in the settings. A rule applies only where they are logged.
THRESHOLD = "spanbench.http.threshold."
CHANCE = "spanbench.http.chance"  # The p-value under which more slow or failed replies are no accident.
# Logged with the rules that a figure must not vanish, and that new failures cannot pass under this p-value.
SUSPICION = "spanbench.http.suspicion"
SAMPLES = "spanbench.samples."  # Prefix for what a meter read, by metric, as a JSON list.
BREAKDOWN = "spanbench.breakdown."  # Prefix for the parts of a figure, by kind, as a JSON object.

# Kind "http_measurement", of a service's route or its assets. A step that was never sent has PROBLEM.
SERVICE = "spanbench.http.service"  # Its name. Also on kind "http_service".
SERVICE_REPORT = "spanbench.http.service_report"  # The span of kind "http_service" that it belongs to.
ROUTE = (
    "spanbench.http.route"  # Its name in the settings, where NAME tells the base's request from the change's.
)
HAS_EXPECT = "spanbench.http.has_expect"
EXPECTED_STATUS = "spanbench.http.expected_status"
ACCEPTED = "spanbench.http.accepted"  # As JSON: a list of {metric, figure or ratio, reason}.
ALLOWED = "spanbench.http.allowed"  # As JSON: the reason for each loss that is accepted.
ONLY_BASE_HAS = (
    "spanbench.http.only_base_has"  # "route", "request" or "expect": what the change's settings lack.
)
IS_GONE = "spanbench.http.is_gone"  # The base has it, and this side had nothing to measure.
SAW_NO_QUERY = (
    "spanbench.http.saw_no_query"  # On any route, and it may have missed them, so they are unknown.
)
HAS_NEW_PRICES = "spanbench.http.has_new_prices"  # The change edits [prices].
REPLY_DIFFERENCES = (
    "spanbench.http.reply_differences"  # From the base's, as JSON: a list of {kind, place, tool}.
)
REPLY_RULE = "spanbench.http.reply_rule"  # The setting `replies`.
LEAK_PASSES = "spanbench.http.leak_passes"  # For how many the growth of memory was followed.
CONCURRENCY = "spanbench.http.concurrency"
BURSTS = "spanbench.http.bursts"  # As JSON: a list of {replies, failures, problem, seconds, cpu_s, p95_ms}.
ASSET_SIZES = "spanbench.http.asset_sizes"  # As JSON: compressed bytes by path, with * for a content hash.

# Kind "http_check".
BASELINE = "spanbench.http.baseline"  # The measurement compared with; absent when there was none.
BASELINE_FILE = "spanbench.http.baseline_file"

# Kind "run_check": a scenario in one mode. It has NAME, SERVICE_REPORT, THRESHOLD, ACCEPTED and ALLOWED.
BASE_RUNS = "spanbench.http.base_runs"
HEAD_RUNS = "spanbench.http.head_runs"
USUAL_BASE_RUNS = "spanbench.http.usual_base_runs"  # The base on its own plan, where this is another.
GONE_TOOLS = "spanbench.http.gone_tools"  # Those that the base's plan calls, and the change does not offer.
IS_NEW = "spanbench.http.is_new"  # Only the change has this plan, so the base may fail it.

# Kind "http_service": one baseline or check, whole. It has PURPOSE, TASK, REVISION, and PROBLEM if it broke off.
BASE_NAME = "spanbench.http.base_name"  # As --base gave it.
BASE_REVISION = "spanbench.http.base_revision"
CHECK_COUNT = "spanbench.http.check_count"  # Shows when the log has lost some.
OUTPUT = "spanbench.http.output"  # The last lines of the build or server that failed. Masked.
