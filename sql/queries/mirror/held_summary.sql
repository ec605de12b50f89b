-- How many transactions are held, up to 100,000, and when the stream stored the oldest of 2,000 open ones.
SELECT (SELECT count(*) FROM (SELECT FROM {{graph}}.outboxd_mirror_tx t WHERE t.team = $1 LIMIT 100000) held),
       (SELECT min(stored_us) FROM (SELECT t.stored_us FROM {{graph}}.outboxd_mirror_tx t
                                    WHERE t.team = $1 AND t.state = 'open' LIMIT 2000) open)
