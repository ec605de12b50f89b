/* Finds where the values in a JSON text begin and end, so that they can be copied byte for byte.
 * No library can: cJSON rounds numbers, and both it and PostgreSQL's json_each reject "\ud800", which a
 * json column may hold. Only the structure is checked here; PostgreSQL checks the values. */
#pragma once

#include "outboxd/base/buffer.h"

#include <stdbool.h>

/* Part of a text, which must outlive it. */
struct slice {
    const char *start;
    const char *end;
};

enum slice_step {
    SLICE_ITEM,
    SLICE_END,
    SLICE_BAD,
};

struct slice slice_trim(struct slice slice);
/* Whether it holds just this text, apart from white space around it. */
bool slice_is(struct slice slice, const char *text);

/* Steps inside an object ('{') or array ('['). False if the value is not one. */
bool slice_enter(struct slice value, char bracket, struct slice *inside);
/* Takes the next member, or with a NULL `name` the next element, off `inside`. The name keeps its quotes,
 * and the value the white space around it. */
enum slice_step slice_next(struct slice *inside, struct slice *name, struct slice *value);

/* Adds a string's content, unescaped. False for anything else, or if it holds a NUL. */
bool slice_add_string(struct buffer *out, struct slice value);
/* Adds the text from which PostgreSQL reads the value back: a string's content, an array's literal if
 * `as_array`, else the JSON itself. */
bool slice_add_value(struct buffer *out, struct slice value, bool as_array);
/* Adds text as one quoted element of an array literal. */
void slice_add_element(struct buffer *out, const char *text, size_t length);
