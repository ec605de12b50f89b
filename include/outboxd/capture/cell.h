/* From a value's text form to what a tracked table's trigger makes of it: see _cell, _key_part and _row_id in
 * sql/internal/tables. The text must have been printed under the settings of @exact_text@. No I/O. */
#pragma once

#include "outboxd/base/buffer.h"

#include <stdbool.h>

/* How a type, or the one under a domain, is written. sql/queries/capture_types.sql gives these letters. */
enum form {
    FORM_TEXT = 't',
    FORM_BOOLEAN = 'b',
    FORM_INTEGER = 'i',
    FORM_FLOAT = 'f',
    FORM_NUMERIC = 'n',
    FORM_TIMESTAMP = 's',
    FORM_TIMESTAMPTZ = 'z',
    FORM_JSON = 'j',
    /* These differ from text only as keys. */
    FORM_PADDED = 'p',
    FORM_INTERVAL = 'v',
    FORM_CASELESS = 'c',
};

struct cell_type {
    enum form form;
    bool array; /* of that form */
};

void cell_add_string(struct buffer *out, const char *text, size_t length);
void cell_add(struct buffer *out, struct cell_type type, const char *text, size_t length);
bool cell_is_json_null(struct cell_type type, const char *text, size_t length);

/* Adds the text that all equal keys share. False, with nothing added, if only the source can tell. */
bool cell_add_key_part(struct buffer *out, struct cell_type type, const char *text, size_t length);
/* Turns one key part, or a JSON array of several, into an aggregate id. True if that is a hash. */
bool cell_fit_id(struct buffer *id);
/* Adds the SHA-256 of the bytes, in hexadecimal. */
void cell_add_hash(struct buffer *out, const char *bytes, size_t length);
