# Sourced by the other scripts: installs what is missing, and says so first. Sets ROOT and VENV_BIN.

ROOT=$(cd "$(dirname "$0")/.." && pwd)
VENV=$ROOT/.venv
missing_packages=

say() { printf '%s\n' "$*" >&2; }

# need DEBIAN_PACKAGE COMMAND...: the package is missing unless the command succeeds.
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing_packages="$missing_packages $package"
}

need_program() { need "$1" command -v "$2"; }

install_missing_packages() {
    [ -n "$missing_packages" ] || return 0
    if ! command -v apt-get >/dev/null; then
        say "Missing, by their Debian names:$missing_packages"
        say "Install them (README.md has the lines for macOS and Windows), then run this again."
        exit 3
    fi
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    say "Installing with ${as_root:+sudo }apt-get:$missing_packages"
    # One unreachable package source need not stop the install.
    $as_root apt-get update -qq >&2 || true
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing_packages >&2
    missing_packages=
}

has_newlib() { [ -f "$(arm-none-eabi-gcc -print-file-name=nano.specs)" ]; }

has_host_libc() { echo '#include <stdio.h>' | gcc -E -; }

need_compilers() {
    need_program git git
    need_program make make
    need_program gcc gcc
    need libc6-dev has_host_libc
    need_program gcc-arm-none-eabi arm-none-eabi-gcc
    need libnewlib-arm-none-eabi has_newlib
}

find_python() {
    for candidate in ${PYTHON:-} python3 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1; then
            PYTHON=$candidate
            return 0
        fi
    done
    return 1
}

require_python() {
    if ! find_python; then
        # Ubuntu 22.04's python3 is 3.10.
        if command -v python3 >/dev/null; then need python3.11-venv false; else need python3-venv false; fi
        install_missing_packages
        find_python || { say "Python 3.11 or later is needed. Install it, or name it in PYTHON."; exit 3; }
    fi
    need "$(basename "$PYTHON")-venv" "$PYTHON" -c 'import ensurepip'
    install_missing_packages
}

locate_venv_bin() {
    VENV_BIN=$VENV/bin
    [ ! -d "$VENV/Scripts" ] || VENV_BIN=$VENV/Scripts
}

# install_project [EXTRA]: again whenever pyproject.toml changes or the checkout moves.
install_project() {
    locate_venv_bin
    stamp=$VENV/installed${1:+-$1}
    wanted="$ROOT $(cksum <"$ROOT/pyproject.toml")"
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    if ! "$VENV_BIN/python" -m pip --version >/dev/null 2>&1; then
        require_python
        say "Creating a virtual environment in $VENV"
        "$PYTHON" -m venv "$VENV"
        locate_venv_bin
    fi
    say "Installing ralph-hil and its Python dependencies in $VENV"
    (cd "$ROOT" && "$VENV_BIN/python" -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}") >&2
    printf '%s\n' "$wanted" >"$stamp"
}
