"""The HTTP gate's attribute names. Its kinds are "http_request", "http_measurement" and "http_check"."""

# On all three kinds. It is the span id of the measurement; on a check, of the one being judged.
MEASUREMENT = "spanbench.http.measurement"

# Kinds "http_request" and "http_measurement".
URL = "url.full"  # Masked.
METHOD = "http.request.method"

# Kind "http_request". Times run from the start of the connection and include redirects, as curl's do.
ROLE = "spanbench.http.role"  # "sample", "warmup", "redirect", or for a bundle "page" and "asset".
STATUS = "http.response.status_code"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
SIZE_BYTES = "http.response.body.size"
TTFB_MS = "spanbench.http.ttfb_ms"
TOTAL_MS = "spanbench.http.total_ms"
CONNECT_MS = "spanbench.http.connect_ms"  # The name lookup and the TCP handshake.
TLS_MS = "spanbench.http.tls_ms"  # The TLS handshake alone.
ERROR_TYPE = "error.type"  # "timeout", "connection", "status" or "bundle".
PROBLEM = "spanbench.http.problem"  # The same, in words.
ASSET = "spanbench.http.asset"  # An asset's path without its content hash, which outlives a build.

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
SOURCE_FILE = "spanbench.http.source_file"  # The baseline file that stated the figures; no requests then.
STATED_STATUS = "spanbench.http.stated.status"
STATED_SAMPLES = "spanbench.http.stated.sample_count"
STATED_TTFB_MS = "spanbench.http.stated.ttfb_ms"
STATED_TOTAL_MS = "spanbench.http.stated.total_ms"
STATED_SIZE_BYTES = "spanbench.http.stated.size_bytes"
STATED_BUNDLE_BYTES = "spanbench.http.stated.bundle_bytes"
# Prefix for the thresholds in force, under their names in the settings.
THRESHOLD = "spanbench.http.threshold."
THRESHOLD_FIELDS = (
    "ttfb_ratio",
    "total_ratio",
    "size_ratio",
    "bundle_ratio",
    "ttfb_ms",
    "total_ms",
    "noise_floor_ms",
)

# Kind "http_check".
BASELINE = "spanbench.http.baseline"  # The measurement compared with; absent when there was none.
BASELINE_FILE = "spanbench.http.baseline_file"
