# Sourced by each check's run.sh. CHECKS_BUILD moves what they set up; PYTHON picks the interpreter.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${CHECKS_BUILD:-$root/build/checks}
mkdir -p "$build"
build=$(cd "$build" && pwd)
cd "$root"
export PYTHONPATH=$root/checks:$root/samples
unset "${!SSELOG_@}"

# make_venv NAME PACKAGE...: a virtual environment in $build/NAME with sselog and those packages.
make_venv() {
    local venv=$build/$1
    shift
    if [[ $(cat "$venv/.packages" 2>/dev/null) != "$*" ]]; then
        "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable . "$@"
        echo "$*" >"$venv/.packages"
    fi
}
