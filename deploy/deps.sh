#!/bin/sh
# Usage: deploy/deps.sh GROUP...
#
# Makes sure that the packages of each group are there. On Debian 12 and 13 it installs the missing ones, as root or
# through sudo; on another system it lists them. It prints nothing when nothing is missing.
#
# A group is a file deploy/deps/GROUP.txt. Each line holds a Debian package and, optionally, a check that recognises
# the same software when it was installed some other way:
#     program:NAME   on PATH or in /usr/sbin          library:NAME   known to pkg-config
#     python:MODULE  /usr/bin/python3 imports it      postgres:      a PostgreSQL server, as the tests look for it
#     file:PATH      that file exists
set -eu

lists=$(dirname "$0")/deps
no_cluster=/etc/postgresql-common/createcluster.d/outboxd-deps.conf
no_start=/usr/sbin/policy-rc.d

say() { echo "deps: $*" >&2; }

passes() {
    name=${1#*:}
    case $1 in
    program:*) (PATH=$PATH:/usr/sbin && command -v "$name") ;;
    library:*) pkg-config --exists "$name" ;;
    file:*) [ -e "$name" ] ;;
    python:*) /usr/bin/python3 -c "import $name" ;;
    postgres:) [ -x "${TEST_PG_BIN:-/nonexistent}/postgres" ] || ls /usr/lib/postgresql/*/bin/postgres ;;
    *) false ;;
    esac >/dev/null 2>&1
}

is_known_debian() {
    grep -qx 'ID=debian' /etc/os-release 2>/dev/null && grep -qx 'VERSION_ID="1[23]"' /etc/os-release
}

# Runs as root. The servers are wanted as programs only, so no cluster is created and no service is left running or
# enabled. Whatever was installed before stays as it is.
install_packages() {
    exec 9<"$0"
    flock 9
    made=$no_cluster
    # shellcheck disable=SC2086 # a list of paths without spaces
    trap 'rm -f $made' EXIT
    trap 'exit 130' INT TERM HUP PIPE
    # A run that was killed may have left its own.
    if [ ! -e $no_start ] || grep -qx '# outboxd-deps' $no_start; then
        made="$made $no_start"
        printf '#!/bin/sh\n# outboxd-deps\nexit 101\n' >$no_start
        chmod 755 $no_start
    fi
    case " $* " in *" postgresql "*)
        mkdir -p "$(dirname $no_cluster)"
        echo 'create_main_cluster = false' >$no_cluster
        ;;
    esac

    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update || say "apt-get update failed; trying with the package lists that are there"
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@" >/dev/null </dev/null

    if command -v systemctl >/dev/null; then
        for unit in $(dpkg-query -L "$@" | sed -n 's|^.*/systemd/system/\([^/@]*\.service\)$|\1|p'); do
            systemctl --quiet disable "$unit" 2>/dev/null || say "could not disable $unit: it will start at boot"
        done
    fi
}

if [ "${1:-}" = --install ]; then
    shift
    install_packages "$@"
    exit
fi

for group in "${@:-}"; do
    if [ ! -f "$lists/$group.txt" ]; then
        say "no group '$group'; usage: $0 GROUP..., from:$(for list in "$lists"/*.txt; do
            printf ' %s' "$(basename "$list" .txt)"
        done)"
        exit 2
    fi
done

wanted=$(for group in "$@"; do sed 's/#.*//' "$lists/$group.txt" && echo; done | awk 'NF && !seen[$1]++')
# shellcheck disable=SC2016,SC2046 # dpkg-query's own placeholders; one argument per package
installed=$(dpkg-query -W -f '${db:Status-Status}=${Package} ' $(echo "$wanted" | awk '{print $1}') 2>/dev/null || true)

missing=
unchecked=
while read -r package check; do
    case " $installed" in *" installed=$package "*) continue ;; esac
    if [ -z "$package" ] || passes "$check"; then
        continue
    elif [ -z "$check" ] && ! command -v dpkg-query >/dev/null; then
        unchecked="$unchecked $package"
    else
        missing="$missing $package"
    fi
done <<EOF
$wanted
EOF

[ -z "$unchecked" ] || say "cannot check for these here; make sure that you have what Debian calls:$unchecked"
[ -n "$missing" ] || exit 0

if ! is_known_debian; then
    say "this is not Debian 12 or 13, so nothing is installed for you. Install what Debian calls:$missing"
    exit 1
fi

sudo=
if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null; then
        say "there is no sudo here. Run as root: apt-get install --no-install-recommends$missing"
        exit 1
    fi
    sudo=sudo
fi
say "installing${sudo:+ with sudo}:$missing"
# shellcheck disable=SC2086 # one argument per package
$sudo sh "$0" --install $missing
say "installed"
