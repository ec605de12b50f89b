// Publishes a slot's changes with pg-logical-replication, and exits when the stream has them all.
// Up to 2,048 publishes await their acknowledgement, as with outboxd, and only what is stored is confirmed.
// Usage: node relay.js NATS_URL SOURCE_URL SLOT CHANGES
const { connect, headers } = require('nats');
const { LogicalReplicationService, PgoutputPlugin } = require('pg-logical-replication');

const WINDOW = 2048;

async function main([natsUrl, connectionString, slot, changes]) {
  const stream = (await connect({ servers: natsUrl })).jetstream();
  const service = new LogicalReplicationService({ connectionString }, { acknowledge: { auto: false, timeoutSeconds: 0 } });
  const socket = () => service._connection.stream;
  let sent = 0;
  let stored = 0;
  let xid;
  let place;
  service.on('error', (error) => { throw error; });
  service.on('data', (lsn, log) => {
    if (log.tag === 'begin') [xid, place] = [log.xid, 0];
    if (!['insert', 'update', 'delete'].includes(log.tag)) return;
    const id = `${xid}-${place++}`;
    const row = log.new ?? log.old;
    const attributes = headers();
    attributes.set('ce-id', id);
    attributes.set('ce-subject', String(row.id));
    attributes.set('ce-txid', String(xid));
    if (++sent - stored >= WINDOW) socket().pause();
    stream.publish(`outbox.accounts.${log.tag}`, JSON.stringify({ key: { id: row.id }, before: log.old, after: log.new }),
      { msgID: id, headers: attributes, timeout: 60000 }).then(() => {
      if (++stored === Number(changes)) process.exit(0);
      if (stored % WINDOW === 0) service.acknowledge(lsn);
      if (sent - stored < WINDOW / 2) socket().resume();
    });
  });
  await service.subscribe(new PgoutputPlugin({ protoVersion: 1, publicationNames: ['outboxd'] }), slot);
}

main(process.argv.slice(2));
