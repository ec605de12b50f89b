-- Those of the places $3 whose row has a held change.
SELECT g.place FROM unnest($1::integer[], $2::text[], $3::integer[]) g (mirror, id, place),
LATERAL (SELECT FROM {{schema}}.outboxd_mirror_held h
         WHERE h.mirror = g.mirror AND h.aggregate_id = g.id COLLATE "C" LIMIT 1) found
