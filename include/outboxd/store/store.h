/* The way from C to the outbox's SQL. Each call of an SQL function is one typed function in a header of this
 * folder, named store_<function>; the SQL file of that function has the contract. No other code knows the
 * schema's name.
 *
 * A call blocks, and fails if the result lacks a member. The publisher's loop must not block, so its calls
 * come as a store_start_<function>, and a store_read_<function> for the rows that `done` is given. */
#pragma once

#include "outboxd/pg/async_db.h"

#include <stddef.h>

/* A command's own connection, or the publisher's when used from a task. */
struct store {
    struct db *db;
    struct async_db *async;
};

#define store_on_db(connection) ((struct store){.db = (connection)})
#define store_on_async(connection) ((struct store){.async = (connection)})

/* One member of each of `count` structs, as an array argument. */
struct store_column {
    const void *first;
    size_t count, stride, width;
};

#define STORE_COLUMN(items, item_count, member)                                                              \
    ((struct store_column){(item_count) > 0 ? &(items)->member : NULL, (size_t)(item_count),                 \
                           sizeof *(items), sizeof(items)->member})
#define STORE_ARRAY(values, value_count)                                                                     \
    ((struct store_column){(values), (size_t)(value_count), sizeof *(values), sizeof *(values)})

/* Adds a line end and an embedded SQL file, with the placeholders of sql/placeholders.txt filled in. The
 * schema is left as DB_SCHEMA_MARK, for the connection or db_add_for_schema. */
void sql_add_file(struct buffer *out, const char *path);
