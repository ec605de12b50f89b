/* Column types as format_type prints them, and which of them holds all values of which. No I/O. */
#pragma once

#include <stdbool.h>

struct type {
    char base[160]; /* without length, precision or [] */
    bool array;
    int length; /* or precision; -1 for none */
    int scale;
};

/* Takes any text. A name that is not built in is a base that only equals itself. */
struct type type_parse(const char *text);

bool type_equals(const struct type *a, const struct type *b);
/* Whether every value of `narrow` is a value of `wide`. */
bool type_holds(const struct type *wide, const struct type *narrow);
/* Whether both are exact numbers, both floats, both strings, or else of one base. */
bool type_is_akin(const struct type *a, const struct type *b);
/* Whether reading the text of a `given` value as the base of `target` can lose part of it without an error.
 */
bool type_may_round(const struct type *target, const struct type *given);

/* A type without a length that holds two akin ones of different bases, without any []. */
const char *type_widest(const struct type *a, const struct type *b);
/* The base as a cast takes it, or NULL if it is not one of ours: an event's text must never reach SQL. */
const char *type_cast_name(const struct type *type);

bool type_is_built_in(const struct type *type);
bool type_is_json(const struct type *type);
/* An integer or a numeric, and no array. */
bool type_is_number(const struct type *type);
bool type_is_float(const struct type *type);
