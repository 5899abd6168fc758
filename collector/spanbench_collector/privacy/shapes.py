"""Tokens that are known by how they begin.

The prefixes follow the rules of gitleaks as of July 2026, and add those of model providers that it lacks. Lengths are
loose, as issuers change them.
"""

# A long run of letters and digits must follow one of these.
PREFIXES = """
    sk- sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_ hf_ api_org_ gsk_ xai- pplx- r8_ nvapi- csk- tvly-
    lsv2_ pcsk_ AIza ya29. GOCSPX- ABSK bedrock-api-key- LTAI ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- gldt- glrt-
    glptt- glcbt- glft- glffct- glimt- glagent- gloas- glsoat- GR1348941 xoxa- xoxb- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-
    npm_ pypi- rubygems_ CLOJARS_ AKCp dapi dop_v1_ doo_v1_ dor_v1_ dp.pt. dt0c01. fo1_ fm2_ glc_ glsa_ HRKU- hvs. hvb.
    lin_api_ ntn_ ops_ PMAK- pnu_ pscale_ pul- SG. xkeysib- sgp_ shpat_ shpca_ shppa_ shpss_ sntrys_ sntryu_ sq0atp-
    sha256~ AGE-SECRET-KEY- p8e- duffel_live_ duffel_test_ EZAK EZTK EAAA EAAC EAAM FLWSECK_TEST- fio-u- eyJrIjoi ico-
    s-s4t2ud- s-s4t2af- rdme_ tk-us- sm_aat_ sm_pat_ sm_sat_ shippo_live_ shippo_test_ xoxe. cmVmd
""".split()  # noqa: SIM905

# Each with a piece of lower-case text that it must hold. Its first group stays.
PATTERNS = [
    ("akia|asia|abia|acca|a3t", r"()\b(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b"),
    # A JWT. Its header stops at the next place where one could start, so no text is scanned twice.
    ("eyj", r"()\beyJ(?:\w|-(?!eyJ)){8,}+\.[\w-]{8,}+\.[\w-]+"),
    ("private key", r"(?s)(-----BEGIN[ A-Z0-9]{0,40}PRIVATE KEY(?: BLOCK)?-----).+?(?=-----END|\Z)"),
    # A webhook's path is its password.
    (
        "hook",
        r"(hooks\.slack\.com/\w{1,20}/|discord(?:app)?\.com/api/(?:v\d+/)?webhooks/|webhook\.office\.com/webhookb2/"
        r"|hooks\.zapier\.com/hooks/)[\w/@.-]+",
    ),
    ("hook", r"(/(?:web)?hooks?/)(?=[\w-]{0,60}\d)[\w-]{18,}(?![\w.-])"),
    ("telegram", r"(api\.telegram\.org/(?:file/)?bot)\d+:[\w-]+"),
]
