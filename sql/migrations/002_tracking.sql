-- What notices untraced changes of tracked tables, and keeps their withheld columns out.

-- One row for each table that was ever tracked. It outlives untrack, so that tracking again forgets nothing.
CREATE TABLE @schema@.table_memory (
    aggregate_type text COLLATE "C" PRIMARY KEY,
    -- See _table_fingerprint, and when the table was last seen to have it.
    fingerprint    jsonb,
    looked_at      timestamptz NOT NULL,
    -- The name under which it is expected. Another table of that name has taken its place.
    known_as       text COLLATE "C" NOT NULL,
    -- Its choice of columns when it was untracked, or its capture dropped.
    former_choice  jsonb,
    -- The same of the tables that had its aggregate type before it and still exist, by their tokens.
    older_choices  jsonb,
    -- The highest _secrecy that each name of a column has had, since a backup may still have it.
    secrecy        jsonb,
    -- Its name at the last look.
    seen_as        text COLLATE "C"
) WITH (fillfactor = 50);

-- Spans of time in which a table's rows may have changed without an event. At most one of a table is not cleared.
CREATE TABLE @schema@.untraced (
    aggregate_type text COLLATE "C" NOT NULL,
    after          timestamptz NOT NULL,
    until          timestamptz NOT NULL,
    changes        text[] NOT NULL,
    cleared        boolean NOT NULL DEFAULT false
);
CREATE INDEX untraced_table ON @schema@.untraced (aggregate_type);
CREATE UNIQUE INDEX untraced_open ON @schema@.untraced (aggregate_type) WHERE NOT cleared;

-- Set once by track, and only read. See _held_setting.
CREATE SEQUENCE @schema@.held_secret MINVALUE 0;

-- A column in a choice. `published` is NULL while nobody has decided, which withholds it.
CREATE TYPE @schema@.table_column AS (
    number    integer,
    name      text,
    type      text,
    published boolean
);

-- What it takes to turn a changed row into an event. See _trigger_layout.
CREATE TYPE @schema@.trigger_layout AS (
    aggregate_type text,
    -- The payload's member "shape", with its comma.
    shape          text,
    -- Every statement that can write the row ends with _capture_statement.
    batched        boolean,
    -- row_to_json gives the row's image, unless it holds JSON's null or an array with other bounds.
    plain          boolean,
    has_json       boolean,
    has_arrays     boolean,
    -- It has a type that row_to_json prints by TimeZone, or by another setting.
    zoned          boolean,
    styled         boolean,
    keys           text[],
    -- Where the key's value starts in the image, if it is the first member and holds no comma.
    key_start      integer,
    -- The withheld columns, as an object of nulls and as each run of them then stands in the image.
    mask           jsonb,
    masked         text[],
    -- Gives the row_parts of any row, which is its parameter.
    query          text
);

-- A row's aggregate id, the JSON of its key and of its columns, and the payload's member json_nulls or an empty text.
CREATE TYPE @schema@.row_parts AS (
    id         text,
    key        text,
    image      text,
    json_nulls text
);

INSERT INTO @schema@.table_memory (aggregate_type, looked_at, known_as)
SELECT t.aggregate_type, now(), t.aggregate_type FROM @schema@.tracked t WHERE NOT t.adopted;

-- Choices get the form of _present_choice. They let through just what they did until now.
DO $$
DECLARE
    entry record;
    published text[];
BEGIN
    FOR entry IN SELECT t.* FROM @schema@.tracked t JOIN pg_class c ON c.oid = t.rel WHERE t.choice IS NOT NULL LOOP
        published := (@schema@.chosen_columns(entry.rel, entry.choice)).names;
        UPDATE @schema@.tracked t SET choice = (
            SELECT jsonb_build_object(
                'revision', 1, 'later', CASE WHEN (entry.choice -> 'only')::boolean THEN 'withheld' ELSE 'undecided' END,
                'table', entry.rel::oid || '.' || min(a.xmin::text) FILTER (WHERE a.attnum = -1),
                'columns', jsonb_agg(ROW(a.attnum, a.attname, format_type(a.atttypid, a.atttypmod),
                                         a.attname = ANY (published))::@schema@.table_column ORDER BY a.attnum)
                           FILTER (WHERE a.attnum > 0))
            FROM pg_attribute a WHERE a.attrelid = entry.rel AND NOT a.attisdropped)
        WHERE t.rel = entry.rel;
    END LOOP;
END
$$;
