#!/bin/sh
# Usage: fresh-root.sh PACKAGE NEXT_PACKAGE
# Bootstraps this machine's Debian release from its apt sources into a temporary directory, and runs newcomer.sh there.
set -eu
[ $# -eq 2 ] || { echo "usage: $0 PACKAGE NEXT_PACKAGE" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "$0 needs root, to bootstrap a system" >&2; exit 1; }

sources=/etc/apt/sources.list.d/debian.sources
[ -f "$sources" ] || sources=/etc/apt/sources.list

# The mounts vanish with their namespace. The servers use their default ports, so they get a network of their own.
# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1
unshare --mount mmdebstrap --variant=apt --aptopt='APT::Install-Recommends "false"' \
    --customize-hook="upload '$1' /tmp/this.deb" --customize-hook="upload '$2' /tmp/next.deb" \
    --customize-hook="upload '$(dirname "$0")/newcomer.sh' /tmp/newcomer.sh" \
    --customize-hook='chroot "$1" sh /tmp/newcomer.sh install' \
    --customize-hook='unshare --net --pid --ipc --fork --kill-child --mount-proc="$1/proc" chroot "$1" sh /tmp/newcomer.sh use' \
    "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" /dev/null "$sources"
