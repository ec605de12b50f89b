// Applies each of outboxd's events once and in its aggregate's order, whatever NATS delivers again.
// Needs schema.sql and `outboxd migrate` in the consumer's database. See docs/consumers.md.
import { AckPolicy, JetStreamApiCodes, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { CloudEvent } from "cloudevents";
import pg from "pg";
import { collect } from "./transactions.js";

const { DATABASE_URL, NATS_URL = "nats://127.0.0.1:4222", STREAM = "OUTBOX", CONSUMER = "example" } = process.env;
const WHOLE_TRANSACTIONS = process.env.WHOLE_TRANSACTIONS === "1";

const db = new pg.Client({ connectionString: DATABASE_URL });

/**
 * Your own work goes here. It commits together with the record that the event was applied.
 * The types outbox.skipped and outbox.redacted stand for events whose content is gone.
 * @param {CloudEvent<Buffer>} event
 */
async function apply(event) {
  await db.query(
    "INSERT INTO applied (aggregate_type, aggregate_id, aggregate_seq, event_type, payload)" +
      " VALUES ($1, $2, $3, $4, $5)",
    [event.aggregatetype, event.subject, event.aggregateseq, event.type, event.data],
  );
}

/**
 * Throws unless the message is a valid CloudEvent with a number.
 * @param {Record<string, string>} headers
 * @param {Buffer} body
 * @returns {CloudEvent<Buffer>}
 */
function toEvent(headers, body) {
  const attributes = Object.entries(headers)
    .filter(([name]) => name.startsWith("ce-"))
    .map(([name, value]) => [name.slice(3), decodeURIComponent(value)]);
  const event = new CloudEvent({ ...Object.fromEntries(attributes), data: body });
  if (!event.aggregateseq) throw new TypeError("it has no ce-aggregateseq");
  return event;
}

/**
 * @param {Record<string, string>} headers
 * @returns {Promise<"apply" | "duplicate" | "gap">}
 */
async function accept(headers) {
  const { rows } = await db.query("SELECT outbox.accept($1, $2) AS verdict", [CONSUMER, headers]);
  return rows[0].verdict;
}

/**
 * Applies what was set aside for an aggregate, up to its next gap.
 * @param {string} aggregate
 */
async function catchUp(aggregate) {
  for (;;) {
    const { rows: [next] } = await db.query(
      "SELECT * FROM set_aside WHERE consumer = $1 AND aggregate = $2 ORDER BY epoch, aggregate_seq LIMIT 1",
      [CONSUMER, aggregate],
    );
    const verdict = next && (await accept(next.headers));
    if (!next || verdict === "gap") return;
    if (verdict === "apply") await apply(toEvent(next.headers, next.body));
    await db.query("DELETE FROM set_aside WHERE id = $1", [next.id]);
  }
}

/**
 * @param {CloudEvent<Buffer>} event
 * @param {string} aggregate
 * @param {Record<string, string>} headers
 * @param {Buffer} body
 */
async function applyAlone(event, aggregate, headers, body) {
  const verdict = await accept(headers);
  if (verdict === "gap") {
    // Waiting for the missing event here would stop every other aggregate too.
    await db.query(
      "INSERT INTO set_aside (consumer, aggregate, epoch, aggregate_seq, headers, body)" +
        " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
      [CONSUMER, aggregate, event.epoch, event.aggregateseq, headers, body],
    );
  } else {
    if (verdict === "apply") await apply(event);
    await catchUp(aggregate);
  }
  return verdict;
}

/**
 * An error ends the process: the transaction rolls back, and NATS delivers the message again.
 * @param {import("@nats-io/jetstream").JsMsg} message
 */
async function handle(message) {
  const headers = Object.fromEntries([...(message.headers ?? [])].map(([name, values]) => [name, values[0]]));
  const body = Buffer.from(message.data);
  let event;
  try {
    event = toEvent(headers, body);
  } catch (error) {
    console.error(`message ${message.seq} is not an event: ${error.message}`);
    return message.term();
  }
  const aggregate = JSON.stringify([event.source, event.aggregatetype, event.subject]);

  await db.query("BEGIN ISOLATION LEVEL READ COMMITTED");
  const verdict = WHOLE_TRANSACTIONS
    ? await collect({ db, name: CONSUMER, accept, apply: (...parts) => apply(toEvent(...parts)) }, aggregate, headers, body)
    : await applyAlone(event, aggregate, headers, body);
  await db.query("COMMIT");
  message.ack();
  console.log(verdict, event.aggregatetype, event.subject, event.aggregateseq);
}

/**
 * The NATS client takes neither a login nor the demand for TLS from a URL. The first URL's hold for all.
 * @param {string} list
 * @returns {import("@nats-io/transport-node").NodeConnectionOptions}
 */
function natsOptions(list) {
  const texts = list.split(",").map((each) => (each.includes("://") ? each.trim() : `nats://${each.trim()}`));
  // The error of `new URL` would show the password.
  if (!texts.every((each) => URL.canParse(each))) throw new Error("NATS_URL is malformed: percent-encode its password");
  const urls = texts.map((each) => new URL(each));
  const [user, pass] = [urls[0].username, urls[0].password].map(decodeURIComponent);
  return {
    servers: urls.map((url) => url.host),
    ...(pass ? { user, pass } : user && { token: user }),
    ...(urls[0].protocol === "tls:" && { tls: {} }),
  };
}

await db.connect();
const nats = await connect({ ...natsOptions(NATS_URL), maxReconnectAttempts: -1 });
const manager = await jetstreamManager(nats);
await manager.consumers.info(STREAM, CONSUMER).catch((error) => {
  if (error.code !== JetStreamApiCodes.ConsumerNotFound) throw error;
  return manager.consumers.add(STREAM, { durable_name: CONSUMER, ack_policy: AckPolicy.Explicit });
});
const messages = await (await manager.jetstream().consumers.get(STREAM, CONSUMER)).consume();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => messages.stop());

for await (const message of messages) await handle(message);
await nats.drain();
await db.end();
