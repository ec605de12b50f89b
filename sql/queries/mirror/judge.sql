-- Notes what is known of the held transactions $2: a blocker, or for 0 that they are whole.
-- An upsert finds them by key whatever the statistics say.
INSERT INTO {{graph}}.outboxd_mirror_tx AS t (team, tx, blocker, state, seen, bytes, stored_us)
SELECT $1, g.tx, g.blocker, CASE WHEN g.blocker = 0 THEN 'whole' ELSE 'open' END, 0, 0, 0
FROM unnest($2::text[], $3::bigint[]) g (tx, blocker)
ON CONFLICT (team, tx) DO UPDATE SET blocker = excluded.blocker, state = excluded.state WHERE t.state = 'open'
