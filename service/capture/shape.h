/* A captured table's columns at one moment: as a message of the log lists them, or as the catalog has them
 * now. */
#pragma once

#include "outboxd/capture/cell.h"
#include "outboxd/pg/db.h"

/* PostgreSQL's own limit on an index's columns. */
#define KEY_COLUMNS_MAX 32

struct column {
    int64_t id; /* its number in the table */
    const char *name;
    struct buffer label; /* the name as a JSON string */
    struct cell_type type;
    bool carried, in_key;
    const cJSON *described; /* by sql/queries/capture_columns.sql */
};

/* A zeroed struct is empty. */
struct shape {
    const cJSON *entry; /* the table's _find_captured, which must outlive this */
    const char *aggregate_type;
    size_t wide_bytes; /* a larger payload has only a hash of `before` */
    bool partitioned;
    struct column *columns;
    size_t count;
    size_t keys[KEY_COLUMNS_MAX]; /* places in `columns` */
    size_t key_count;
    struct buffer member; /* ,"shape":{...} */
    cJSON *described;
    cJSON *logged; /* [{"id", "name"}] of the last message, from which the next one's numbers follow */
};

/* From the catalog, in a transaction of source_begin. */
bool shape_read_present(struct shape *shape, const cJSON *entry, struct db *source, struct error *error);
/* From a message, given as the $3 of sql/queries/capture_columns.sql, in the transaction `xid`. */
bool shape_read_logged(struct shape *shape, const cJSON *entry, struct db *source, const char *columns,
                       uint64_t xid, struct error *error);
void shape_free(struct shape *shape);
