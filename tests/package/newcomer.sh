#!/bin/sh
# What a newcomer does with the package, inside the root that fresh-root.sh made.
set -eu
cd /tmp
fail() { echo "FAILED: $*" >&2; exit 1; }

# wait_for COMMAND...: for up to a minute.
wait_for() {
    for _ in $(seq 300); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.2
    done
    fail "waited a minute for: $*"
}

if [ "$1" = install ]; then
    # Before the servers, which would bring libraries that the package must ask for itself.
    apt-get -qq install ./this.deb >/dev/null
    outboxd --version
    ! command -v cc || fail "the package brought a compiler"
    mkdir -p /etc/postgresql-common/createcluster.d
    echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/none.conf
    apt-get -qq install postgresql nats-server iproute2 >/dev/null
    exit
fi

dpkg --listfiles outboxd >files
unit=$(grep '/systemd/system/outboxd\.service$' files) || fail "no unit"
for file in /usr/share/man/man1/outboxd.1.gz /usr/share/bash-completion/completions/outboxd \
    /usr/share/doc/outboxd/deploy/monitoring/alerts.yaml; do
    [ -s $file ] || fail "no $file"
done
[ -z "$(find /etc/systemd -name outboxd.service)" ] || fail "the unit is enabled before it has settings"

ip link set lo up
pg_createcluster "$(ls /usr/lib/postgresql)" trial --port 5432 --locale C.UTF-8 --start >/dev/null
runuser -u postgres -- psql -qc "CREATE ROLE app LOGIN PASSWORD 'secret'" -c 'CREATE DATABASE app OWNER app'
nats-server -js -a 127.0.0.1 -sd /tmp/nats 2>nats.log &
export OUTBOXD_DATABASE_URL=postgresql://app:secret@127.0.0.1/app OUTBOXD_NATS_URL=nats://127.0.0.1:4222

start() {
    # shellcheck disable=SC2046 # the unit's command and its arguments
    setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/nonexistent $(sed -n 's/^ExecStart=//p' "$unit") &
    publisher=$!
    wait_for outboxd health --ready
}
stop() {
    kill "$publisher"
    wait "$publisher"
}
stream() { outboxd tail --stream OUTBOX --all --no-follow; }
has_arrived() { stream | grep -q "event-$1"; }
publish() {
    psql "$OUTBOXD_DATABASE_URL" -qc "SELECT outbox.emit('order', 42, 'placed', '\"event-$1\"')" >/dev/null
    wait_for has_arrived "$1"
}

outboxd migrate
start
publish 1

dpkg --install next.deb
publish 2
outboxd migrate
stop
start
publish 3
[ "$(stream | grep -o 'event-[0-9]' | xargs)" = 'event-1 event-2 event-3' ] || fail "wrong events"
outboxd verify
stop

dpkg --purge outboxd
left=$(find / -xdev -name '*outboxd*' -not -path '/tmp/*' -not -path '/var/lib/postgresql/*')
[ -z "$left" ] || fail "the package left $left"
[ "$(psql "$OUTBOXD_DATABASE_URL" -Atc 'SELECT count(*) FROM outbox.events')" = 3 ] || fail "the events are gone"
echo "The package installed, published, was upgraded and was removed."
