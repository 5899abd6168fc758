"""Small files that list dependencies, in each format that the gate reads."""

PYPROJECT = """[project]
name = "app"
version = "0.DEV"
dependencies = ["web==RUN"]
optional-dependencies = { test = ["check==DEV"] }
[dependency-groups]
dev = ["check==DEV"]
"""
PACKAGE = '{"version": "0.DEV", "dependencies": {"web": "^1"}, "devDependencies": {"check": "DEV"}}'
OLD_POETRY = """[[package]]
name = "Web"
version = "1"
dependencies = { deep = "*" }
[[package]]
name = "deep"
version = "RUN"
[[package]]
name = "check"
version = "DEV"
"""
GROUPS = """[[package]]
name = "web"
version = "RUN"
groups = ["{}"]
[[package]]
name = "check"
version = "DEV"
groups = ["dev"]
"""
UV = """[[package]]
name = "app"
version = "0.DEV"
source = { editable = "." }
dependencies = [{ name = "web", extra = ["fast"] }]
dev-dependencies = { dev = [{ name = "check" }] }
[[package]]
name = "web"
version = "1"
source = { registry = "r" }
optional-dependencies = { fast = [{ name = "deep" }] }
[[package]]
name = "deep"
version = "RUN"
source = { registry = "r" }
[[package]]
name = "check"
version = "DEV"
source = { registry = "r" }
"""
YARN = """# yarn lockfile v1

web@^0.9, web@^1:
  version "1.0.0"
  dependencies:
    "@a/deep" "^1"

"@a/deep@^1":
  version "1.RUN"

"@a/deep@^2":
  version "2.DEV"
"""
BERRY = """__metadata:
  version: 8

"web@npm:^1":
  version: 1.0.0
  dependencies:
    deep: "npm:^1"

"deep@npm:^1":
  version: 1.RUN

"check@npm:DEV":
  version: DEV
"""
PNPM = """importers:
  .:
    dependencies: {web: {specifier: ^1, version: 1.0.0}}
    devDependencies: {check: {specifier: '*', version: DEV.0.0}}
snapshots:
  web@1.0.0: {dependencies: {deep: RUN.0.0}}
  deep@RUN.0.0: {}
  check@DEV.0.0: {}
"""
BUN = """{"workspaces": {"": {"dependencies": {"web": "^1",}, "devDependencies": {"check": "*"},},},
"packages": {"web": ["web@1.0.0", "", {"dependencies": {"@a/deep": "*"}}, "sha"],
"@a/deep": ["@a/deep@RUN", "", {}, "sha"], "check": ["check@DEV", "", {}, "sha"],}}"""
# RUN is the version of a package that the program needs, and DEV is anything that it does not.
LISTS = [
    (
        "web",
        "pip install -r requirements.txt",
        {"requirements.txt": "web==RUN \\\n --hash=sha256:DEV  # DEV"},
    ),
    ("web", "pip install -r requirements.txt", {"requirements.txt": "-r pins", "pins": "web==RUN"}),
    (
        "web",
        "pip install -r requirements/prod.txt",
        {"requirements/prod.txt": "web==RUN", "requirements/dev.txt": "a==DEV"},
    ),
    ("web", "pip install -e .", {"pyproject.toml": PYPROJECT, "docs/requirements.txt": "a==DEV"}),
    (
        "web",
        "pip install -e ./libs/a",
        {"libs/a/pyproject.toml": '[tool.poetry.dependencies]\nweb = "RUN"\npython = "DEV"'},
    ),
    (
        "web",
        "pip install -e .",
        {"setup.py": "needs = ['web==RUN']\nsetup(version='DEV', install_requires=needs)"},
    ),
    (
        "web",
        "pip install -e .",
        {"setup.cfg": "[options]\ninstall_requires =\n  web==RUN\ntests_require = a==DEV"},
    ),
    ("deep", "uv sync --active", {"uv.lock": UV}),
    ("deep", "poetry install", {"poetry.lock": OLD_POETRY, "pyproject.toml": PYPROJECT.replace("RUN", "1")}),
    ("web", "poetry install", {"poetry.lock": GROUPS.format("main")}),
    ("web", "pdm sync", {"pdm.lock": GROUPS.format("default")}),
    (
        "web",
        "pipenv sync",
        {"Pipfile.lock": '{"default": {"web": {"version": "==RUN"}}, "develop": {"a": "DEV"}}'},
    ),
    ("web", "npm install", {"package.json": PACKAGE.replace("^1", "RUN")}),
    (
        "web",
        "npm ci --prefix ./site",
        {
            "site/package-lock.json": '{"packages": {"": {"version": "DEV"},'
            '"DEV/node_modules/web": {"version": "RUN"},'
            '"node_modules/check": {"version": "DEV", "dev": true}}}'
        },
    ),
    (
        "web",
        "npm ci",
        {"package-lock.json": '{"dependencies": {"a": {"dependencies": {"web": {"version": "RUN"}}}}}'},
    ),
    ("@a/deep", "yarn install", {"yarn.lock": YARN, "package.json": PACKAGE}),
    ("deep", "yarn install", {"yarn.lock": BERRY, "package.json": PACKAGE}),
    ("deep", "pnpm install", {"pnpm-lock.yaml": PNPM}),
    ("@a/b", "pnpm install", {"pnpm-lock.yaml": "packages:\n  /@a/b@RUN.0.0: {}\n  /c@DEV.0.0: {dev: true}"}),
    ("@a/deep", "bun install", {"bun.lock": BUN}),
]
