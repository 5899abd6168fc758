#!/usr/bin/env bash
# Ranks two real MCP servers against grep and read. `make study` calls this with spanbench on PATH.
# Usage: run.sh FOLDER [OPTIONS OF spanbench run]. The servers, the source that they index and the store go into FOLDER.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1" && shift

installs=()
for name in graph serena; do
    [ -d $name ] || python -m venv $name
    $name/bin/python -m pip install --quiet --disable-pip-version-check -r "$here/requirements-$name.txt" &
    installs+=($!)
done
for id in "${installs[@]}"; do wait "$id"; done

# No server may report usage, look for updates, or write to the user's home.
export FASTMCP_CHECK_FOR_UPDATES=off FASTMCP_SHOW_SERVER_BANNER=false HF_HUB_OFFLINE=1 SERENA_USAGE_REPORTING=false
export HOME=$PWD/home SERENA_HOME=$PWD/home/serena SPANBENCH_STORE=$PWD/store PATH=$PATH:$PWD/serena/bin
unset FORGE_BRAIN FORGE_BRAIN_PATH XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME

rm -rf home repo store
mkdir home repo
cp "$here/spanbench.toml" .
# The plans hold line numbers, which are those of the httpx in constraints.txt.
cp -R "$(python -c 'import httpx; print(httpx.__path__[0])')" repo/httpx
find repo -name __pycache__ -prune -exec rm -r {} +
git -C repo init --quiet
git -C repo add .
git -C repo -c user.name=study -c user.email=study@example.com commit --quiet -m "The source of httpx"
serena/bin/serena project create repo --ls python_jedi >/dev/null 2>&1

spanbench run "$here/scenarios" --repeat 5 --label study "$@" \
    --mode manual --mode graph_warm --mode graph_trimmed_warm --mode serena_warm --mode serena_trimmed_warm
analyze summarize --html
analyze verify store/reports/summary.json
