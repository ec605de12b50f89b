// Applies all events of one of the publishing database's transactions in one transaction here, so that nobody
// sees half of it. The NATS consumer must get them all: no filter, and no route to another stream.

/**
 * @typedef {object} Consumer
 * @property {import("pg").Client} db in an open transaction
 * @property {string} name
 * @property {(headers: Record<string, string>) => Promise<string>} accept
 * @property {(headers: Record<string, string>, body: Buffer) => Promise<void>} apply
 */

/**
 * Applies a transaction if it is whole, and each of its events is the next of its aggregate.
 * @param {Consumer} consumer
 * @param {string} transaction
 * @returns {Promise<string[]>} the transactions that may have waited for this one
 */
async function applyIfReady({ db, name, accept, apply }, transaction) {
  const key = [name, transaction];
  const { rows: [{ whole }] } = await db.query(
    "SELECT count(*) >= max(size) AS whole FROM collected WHERE consumer = $1 AND transaction = $2", key);
  if (!whole) return [];

  await db.query("SAVEPOINT attempt");
  const { rows } = await db.query(
    "WITH taken AS (DELETE FROM collected WHERE consumer = $1 AND transaction = $2 RETURNING *)" +
      " SELECT * FROM taken ORDER BY headers ->> 'ce-time', aggregate_seq", key);
  const due = [];
  for (const row of rows) {
    const verdict = await accept(row.headers);
    if (verdict === "apply") due.push(row);
    if (verdict === "gap") {
      await db.query("ROLLBACK TO attempt; RELEASE attempt");
      return [];
    }
  }
  for (const row of due) await apply(row.headers, row.body);
  await db.query("RELEASE attempt");

  // Transactions on one aggregate take turns at the source, so they never wait for each other in a circle.
  const { rows: next } = await db.query(
    "SELECT DISTINCT next.transaction FROM unnest($2::text[]) given, LATERAL (SELECT transaction FROM collected" +
      " WHERE consumer = $1 AND aggregate = given ORDER BY epoch, aggregate_seq LIMIT 1) next",
    [name, [...new Set(rows.map((row) => row.aggregate))]]);
  return next.map((row) => row.transaction);
}

/**
 * Stores a message, and applies every transaction that it makes ready.
 * @param {Consumer} consumer
 * @param {string} aggregate
 * @param {Record<string, string>} headers
 * @param {Buffer} body
 * @returns {Promise<string>} "collected", or why the message is not needed
 */
export async function collect(consumer, aggregate, headers, body) {
  const { db, name, accept } = consumer;
  // Workers take turns, or each might miss the message that the other has just stored.
  await db.query("SELECT pg_advisory_xact_lock(hashtext('collected ' || $1))", [name]);

  // A message that comes again after its transaction was applied would wait for the others for ever.
  await db.query("SAVEPOINT question");
  const verdict = await accept(headers);
  await db.query("ROLLBACK TO question; RELEASE question");
  if (verdict === "duplicate" || verdict === "superseded") return verdict;

  // A message without ce-txid is a transaction by itself.
  const transaction = JSON.stringify([headers["ce-source"], headers["ce-txid"] ?? headers["ce-id"]]);
  await db.query(
    "INSERT INTO collected (consumer, transaction, size, aggregate, epoch, aggregate_seq, headers, body)" +
      " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT ON CONSTRAINT collected_pkey" +
      // A marker replaces the content that was erased.
      " DO UPDATE SET headers = excluded.headers, body = excluded.body WHERE excluded.headers ->> 'ce-type' = 'outbox.redacted'",
    [name, transaction, headers["ce-txsize"] ?? 1, aggregate, headers["ce-epoch"], headers["ce-aggregateseq"], headers, body]);

  const candidates = [transaction];
  while (candidates.length > 0) candidates.push(...(await applyIfReady(consumer, candidates.pop())));
  return "collected";
}
