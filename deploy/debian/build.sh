#!/bin/sh
# Usage: MAINTAINER='Name <address>' build.sh PROGRAM VERSION DIRECTORY
# Packs a built program as DIRECTORY/outboxd_VERSION_ARCH.deb, for the Debian release that this runs on.
set -eu
[ $# -eq 3 ] || { echo "usage: $0 PROGRAM VERSION DIRECTORY" >&2; exit 2; }
: "${MAINTAINER:?give the maintainer of the package, as Name <address>}"
here=$(cd "$(dirname "$0")" && pwd)
PROGRAM=$(realpath "$1")
CHECKOUT=$here/../..
export PROGRAM CHECKOUT
out=$(realpath "$3")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
mkdir -p "$work/source/debian"
cd "$work/source"
cp "$here/rules" "$here/copyright" debian/
awk '/^Maintainer:/ { $0 = "Maintainer: " ENVIRON["MAINTAINER"] } 1' "$here/control" >debian/control
printf 'outboxd (%s) unstable; urgency=medium\n\n  * CHANGELOG.md lists the changes.\n\n -- %s  %s\n' \
    "$2" "$MAINTAINER" "$(date --rfc-email --date="@${SOURCE_DATE_EPOCH:-$(date +%s)}")" >debian/changelog

# The caller's make options, such as BUILD= or a job server, are not for debian/rules.
env -u MAKEFLAGS -u MFLAGS dpkg-buildpackage --build=binary --no-sign --no-check-builddeps >"$work/log" 2>&1 ||
    { cat "$work/log" >&2; exit 1; }
mv --verbose "$work"/outboxd_*.deb "$out/"
