/* The parameters of one SQL statement: $1, $2, ... in the order added. Values are copied.
 * A zeroed struct is empty; params_free makes it so again. */
#pragma once

#include "outboxd/base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

#define PARAMS_MAX 16

struct params {
    int count;
    struct param {
        struct buffer value;
        bool null;
        bool binary;
    } item[PARAMS_MAX];
};

/* In text form, so the statement decides the type. NULL is SQL's NULL. */
void params_text(struct params *params, const char *text);
void params_int(struct params *params, int64_t value);
void params_bool(struct params *params, bool value);
/* In binary form: a bytea, a uuid, or text that has a length. */
void params_bytes(struct params *params, const void *bytes, size_t length);
void params_free(struct params *params);

/* The values are PostgreSQL's type ids. */
enum array_type {
    ARRAY_BYTEA = 17,
    ARRAY_INT8 = 20,
    ARRAY_INT2 = 21,
    ARRAY_INT4 = 23,
    ARRAY_TEXT = 25,
    ARRAY_TIMESTAMPTZ = 1184,
    ARRAY_UUID = 2950,
};

/* Adds an empty array, which belongs to `params`. Several may be filled side by side. The statement
 * must take exactly this element type there. */
struct param *params_array(struct params *params, enum array_type type);
/* For the integer types, a tid from rows_int, or a time in microseconds since 1970. */
void array_add_int(struct param *array, int64_t value);
/* For text, bytea and uuid. NULL adds a NULL. */
void array_add_bytes(struct param *array, const void *bytes, size_t length);
