#!/usr/bin/env bash
# need.sh COMMAND [PACKAGE...]: if the command is missing, installs these packages with apt-get.
set -euo pipefail
command -v "$1" >/dev/null && exit
if (($# == 1)) || ! command -v apt-get >/dev/null; then
    echo "Install $1, and try again." >&2
    exit 1
fi
echo "Installing ${*:2} with apt-get"
sudo=()
((EUID == 0)) || sudo=(sudo)
"${sudo[@]}" apt-get -qq update
"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${@:2}" >/dev/null
