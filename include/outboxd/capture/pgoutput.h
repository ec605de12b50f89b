/* Decodes version 1 of the messages of PostgreSQL's pgoutput plugin, with values as text. No I/O. */
#pragma once

#include "outboxd/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* PostgreSQL's own limit. */
#define PGOUTPUT_COLUMNS_MAX 1600

struct value {
    enum value_kind {
        VALUE_NULL = 'n',
        VALUE_UNCHANGED = 'u', /* stored out of line, and not in the log */
        VALUE_TEXT = 't',
    } kind;
    const char *text; /* no NUL in it, and none after it */
    size_t length;
};

struct tuple {
    size_t count;
    struct value values[PGOUTPUT_COLUMNS_MAX];
};

/* Pointers lead into the decoded bytes. */
struct pgoutput {
    enum pgoutput_kind {
        PGOUTPUT_BEGIN = 'B',
        PGOUTPUT_COMMIT = 'C',
        PGOUTPUT_ORIGIN = 'O',
        PGOUTPUT_RELATION = 'R',
        PGOUTPUT_TYPE = 'Y',
        PGOUTPUT_INSERT = 'I',
        PGOUTPUT_UPDATE = 'U',
        PGOUTPUT_DELETE = 'D',
        PGOUTPUT_TRUNCATE = 'T',
    } kind;

    /* Of a begin or commit. Only a commit has the end, and only a begin the xid. */
    uint64_t commit_lsn, end_lsn;
    int64_t time_us; /* since 1970 */
    uint32_t xid;

    uint32_t oid;                   /* of the relation or type */
    const char *type_schema, *type; /* of a domain, its base type; the schema is empty for pg_catalog */
    size_t count;                   /* a relation's columns, or the relations that were truncated */
    struct pgoutput_column {
        const char *name;
        uint32_t type;
        int32_t modifier;
    } columns[PGOUTPUT_COLUMNS_MAX];
    const char *truncated;

    enum pgoutput_old {
        OLD_NONE,
        OLD_KEY = 'K', /* the other columns are NULL */
        OLD_ROW = 'O',
    } old_kind;
    struct tuple old, new;
};

bool pgoutput_decode(const char *bytes, size_t length, struct pgoutput *message, struct error *error);
uint32_t pgoutput_truncated(const struct pgoutput *message, size_t index);
