# Shared by the scripts beside it: installs into .venv and, with apt, what the machine lacks.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

apt_install() {
  if ! command -v apt-get >/dev/null; then
    echo "No apt here; install the equivalent of these yourself: $*" >&2
    return
  fi
  local missing=() package sudo=""
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "Installing ${missing[*]}" >&2
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

pip_install() {
  python3 -c "import ensurepip" 2>/dev/null || apt_install python3-venv
  [ -x .venv/bin/pip ] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check --editable "$1"
  .venv/bin/python -m compileall -q tosa_deploy  # pip does this only for what it copies
  export PATH="$PWD/.venv/bin:$PATH"
}
