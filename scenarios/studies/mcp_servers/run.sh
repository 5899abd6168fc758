#!/usr/bin/env bash
# Ranks two real MCP servers against grep and read. `make study` calls this with spanbench on PATH.
# Usage: run.sh FOLDER [OPTIONS OF spanbench run]. The servers, the source that they index and the stores go into FOLDER.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1" && shift
options=("$@")

installs=()
for name in graph serena django; do
    [ -d $name ] || python -m venv $name
    $name/bin/python -m pip install --quiet --disable-pip-version-check -r "$here/requirements-$name.txt" &
    installs+=($!)
done
for id in "${installs[@]}"; do wait "$id"; done

# No server may report usage, look for updates, or write to the user's home.
export FASTMCP_CHECK_FOR_UPDATES=off FASTMCP_SHOW_SERVER_BANNER=false HF_HUB_OFFLINE=1 SERENA_USAGE_REPORTING=false
export HOME=$PWD/home SERENA_HOME=$PWD/home/serena PATH=$PATH:$PWD/serena/bin
unset FORGE_BRAIN FORGE_BRAIN_PATH XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME
rm -rf trials stores
cp "$here/spanbench.toml" .

# The plans hold line numbers, which are those of the pinned versions.
take_source() { # PACKAGE PYTHON
    rm -rf home repo
    mkdir home repo
    cp -R "$("$2" -c "import $1; print($1.__path__[0])")" "repo/$1"
    find repo \( -name __pycache__ -o -name locale \) -prune -exec rm -r {} +
    git -C repo init --quiet
    git -C repo add .
    git -C repo -c user.name=study -c user.email=study@example.com commit --quiet -m "The source of $1"
    serena/bin/serena project create repo --ls python_jedi >/dev/null 2>&1
}

trial() { # NAME REPEAT PLANS PERCENT [long]
    export SPANBENCH_STORE=$PWD/stores/$1
    python "$here/derive.py" "$here/$3" "trials/$1" "${@:4}"
    spanbench run "trials/$1" --repeat "$2" --label study "${options[@]}" \
        --mode manual --mode graph_warm --mode graph_trimmed_warm --mode serena_warm --mode serena_trimmed_warm
    analyze summarize --html --quiet
    analyze verify "$SPANBENCH_STORE/reports/summary.json"
}

take_source httpx python
# Of 250 reads in real sessions, 120 set a range.
trial small 5 httpx 48
trial long 5 httpx 48 long
trial small-all-ranges 1 httpx 100
trial small-no-ranges 1 httpx 0
trial long-all-ranges 1 httpx 100 long
take_source django django/bin/python
trial large 5 django 48
python "$here/tables.py" stores/{small,large,long,small-all-ranges,small-no-ranges,long-all-ranges}
