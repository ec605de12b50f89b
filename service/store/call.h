/* What the typed functions of this folder are written with:
 *
 *     store_call(store, "_mend_loss", ARGUMENTS(INT("stream", stream)), RESULT(GET_INT(NULL, voided)), error)
 */
#pragma once

#include "outboxd/store/store.h"

/* The connection fills the name in. */
#define STORE_SCHEMA DB_SCHEMA_MARK

struct argument {
    const char *name;
    enum {
        ARGUMENT_NULL,
        ARGUMENT_INT,
        ARGUMENT_TEXT,
        ARGUMENT_BYTES,
        ARGUMENT_ARRAY,
        ARGUMENT_FILLED
    } kind;
    int64_t number; /* or the length of the bytes, or the array's type */
    const void *data;
    struct store_column column;
};

#define ARGUMENTS(...) ((const struct argument[]){__VA_ARGS__, {0}})
#define INT(label, value)                                                                                    \
    {                                                                                                        \
        label, ARGUMENT_INT, .number = (int64_t)(value)                                                      \
    }
#define INT_OR_NULL(label, value)                                                                            \
    {                                                                                                        \
        label, (value) != 0 ? ARGUMENT_INT : ARGUMENT_NULL, .number = (value)                                \
    }
/* In text form, so the function decides the type. NULL is SQL's NULL. */
#define TEXT(label, value)                                                                                   \
    {                                                                                                        \
        label, ARGUMENT_TEXT, .data = (value)                                                                \
    }
#define BOOL(label, value) TEXT(label, (value) ? "t" : "f")
#define BYTES(label, bytes, length)                                                                          \
    {                                                                                                        \
        label, ARGUMENT_BYTES, .number = (int64_t)(length), .data = (bytes)                                  \
    }
/* The column's members are integers of any width for the integer, tid and time types; `const char *` for
 * text; and the bytes themselves for uuid and bytea. */
#define ARRAY(label, type, values)                                                                           \
    {                                                                                                        \
        label, ARGUMENT_ARRAY, .number = (type), .column = (values)                                          \
    }
/* An array that the caller has filled; see params_array. */
#define FILLED(label, array)                                                                                 \
    {                                                                                                        \
        label, ARGUMENT_FILLED, .data = (array)                                                              \
    }

/* Where a part of the result goes: the column of that name, or that member of a function's one json value, or
 * for a NULL name the function's one value. SQL's NULL and JSON's null give 0, false and an empty buffer; an
 * object is true. */
struct member {
    const char *name;
    int64_t *number;
    bool *flag;
    struct buffer *text;
    cJSON **json; /* the caller frees it; never NULL after a success */
};

#define RESULT(...) ((const struct member[]){__VA_ARGS__, {0}})
#define GET_INT(label, target)                                                                               \
    {                                                                                                        \
        label, .number = (target)                                                                            \
    }
#define GET_BOOL(label, target)                                                                              \
    {                                                                                                        \
        label, .flag = (target)                                                                              \
    }
#define GET_TEXT(label, target)                                                                              \
    {                                                                                                        \
        label, .text = (target)                                                                              \
    }
#define GET_JSON(label, target)                                                                              \
    {                                                                                                        \
        label, .json = (target)                                                                              \
    }

/* `arguments` and `members` may be NULL. Results are in binary form. */
bool store_call(struct store store, const char *function, const struct argument *arguments,
                const struct member *members, struct error *error);
/* For a function that returns a document, or a set of rows. The caller frees either. */
cJSON *store_call_json(struct store store, const char *function, const struct argument *arguments,
                       struct error *error);
struct rows *store_call_rows(struct store store, const char *function, const struct argument *arguments,
                             struct error *error);
/* From the loop; see async_db_call. */
void store_start(struct async_db *async, const char *function, const struct argument *arguments,
                 async_db_done *done, void *argument);
/* Both fail if a member is missing. A json value that is null as a whole lacks none. */
bool store_read(const struct rows *rows, int row, const struct member *members, struct error *error);
bool store_read_json(const cJSON *object, const struct member *members, struct error *error);

/* The released migrations spell the default schema's name. This adds them as they are for any schema. */
void sql_add_released(struct buffer *out, const char *text);

/* Runs an embedded file that returns one json value. */
cJSON *sql_query_file(struct db *db, const char *path, struct error *error);
