#!/usr/bin/env bash
# The work of scripts/tools, which sets TOOLS and PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "$TOOLS/bin"

has() { command -v "$1" >/dev/null; }

# Runs an installer, unless it has succeeded with these arguments before.
once() {
  local stamp=$TOOLS/$1.done
  [[ -f $stamp && $(<"$stamp") == "$*" ]] && return
  echo "==> installing into .tools: $*" >&2
  "$@" >&2
  echo "$*" >"$stamp"
}

# Stops, with this advice, unless all of the programs are on PATH.
need() {
  local advice=$1 missing=() program
  for program in "${@:2}"; do has "$program" || missing+=("$program"); done
  ((${#missing[@]} == 0)) && return
  echo "These programs are missing: ${missing[*]}" >&2
  echo "$advice, or put them on PATH. Plain \`cargo test\` needs none of them." >&2
  exit 1
}

conda_create() {
  rm -rf "$1"
  "$conda" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

from_conda() {
  # The system's Python and Node will do, if it has them.
  local runtimes=()
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || runtimes+=(python)
  has npm || runtimes+=(nodejs)
  ((${#runtimes[@]} == 0)) || conda_create "$TOOLS/runtimes" "${runtimes[@]}"
  conda_create "$TOOLS/conda" "$@"
}

# Redis has a folder of its own, because Valkey's package has programs of the same names.
redis7() {
  conda_create "$TOOLS/redis7" "$@"
  ln -sf ../redis7/bin/redis-server "$TOOLS/bin/redis7-server"
}

# Unpacks packages, with the dependencies that the system lacks. Nothing is installed or started.
unpack() {
  local apt=$TOOLS/apt folder=$1 package
  shift
  rm -rf "$apt" "$folder"
  mkdir -p "$apt/lists/partial" "$apt/archives/partial"
  local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install --yes --download-only --no-install-recommends "$@"
  for package in "$apt"/archives/*.deb; do
    [[ ! -f $package ]] || dpkg --extract "$package" "$folder"
  done
  rm -rf "$apt"
}

from_debian() {
  unpack "$TOOLS/debian" "$@"
  if [[ -x $TOOLS/debian/usr/bin/h2load ]]; then
    # Its libraries may have been unpacked with it, where the loader does not look.
    printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
      "$TOOLS/debian/usr/lib/$(uname -m)-linux-gnu" "$TOOLS/debian/usr/bin/h2load" >"$TOOLS/bin/h2load"
    chmod +x "$TOOLS/bin/h2load"
  fi
}

# Chromium has a folder of its own, because it brings some hundred libraries.
browser() {
  local root=$TOOLS/browser libraries
  libraries=$root/usr/lib/$(uname -m)-linux-gnu
  unpack "$root" "$@"
  printf '<fontconfig><dir>%s</dir><dir>/usr/share/fonts</dir><cachedir>%s</cachedir></fontconfig>\n' \
    "$root/usr/share/fonts" "$root/font-cache" >"$root/fonts.conf"
  printf '#!/bin/sh\nFONTCONFIG_FILE=%q LD_LIBRARY_PATH=%q exec %q "$@"\n' "$root/fonts.conf" \
    "$libraries:$libraries/pulseaudio:$root/lib/${libraries##*/}" "$root/usr/lib/chromium/chromium" \
    >"$TOOLS/bin/chromium"
  chmod +x "$TOOLS/bin/chromium"
}

from_pypi() {
  python3 -m venv "$TOOLS/python"
  "$TOOLS/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

conda=$(command -v micromamba mamba conda | head -n 1 || true)
if [[ $conda ]]; then
  once from_conda valkey-server=9 kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4 \
    etcd=3 buf=1 shellcheck=0.11 selene=0.29 grpcurl=1
  once redis7 redis-server=7
fi
need "Install micromamba, mamba or conda and run this again" valkey-server valkey-cli \
  valkey-benchmark redis7-server kube-apiserver kubectl helm etcd buf shellcheck selene grpcurl \
  python3 npm curl

if has apt-get; then
  # prometheus is there for promtool. Left to itself, apt picks too old a protobuf for Go.
  once from_debian prometheus nghttp2-client strace golang-go golang-google-grpc-dev protoc-gen-go \
    protoc-gen-go-grpc golang-github-golang-protobuf-1-5-dev
fi
need "Run this on Debian or Ubuntu" promtool h2load strace go gofmt protoc-gen-go protoc-gen-go-grpc

if has apt-get && ! has chromium; then once browser chromium fonts-dejavu-core; fi
need "Install Chromium, as \`chromium\`" chromium

once from_pypi ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 hatchling==1.33.0 httptools==0.9.0 \
  openfeature-sdk==0.11.0 openfeature-provider-ofrep==0.3.0 grpcio==1.86.1 grpcio-tools==1.86.1 \
  duckdb==2.0.1 numpy==2.4.6

for folder in clients/node tests/clients tests/browser; do
  if [[ ! $folder/node_modules/.package-lock.json -nt $folder/package-lock.json ]]; then
    npm --prefix "$folder" ci --ignore-scripts --no-audit --no-fund >&2
  fi
done
