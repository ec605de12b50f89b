#include "types.h"

#include "outboxd/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    UUID_LENGTH = 36,
};

enum family {
    FAMILY_OWN,
    FAMILY_NUMBER,
    FAMILY_FLOAT,
    FAMILY_STRING,
    FAMILY_MOMENT,
};

struct known {
    const char *base;
    enum family family;
    int digits;  /* that its values can have; for a moment, 0 if it has no time of day */
    bool rounds; /* its input drops what it cannot keep */
    bool grows;  /* a higher length or precision holds the lower one's values */
};

static const struct known known_types[] = {
    {"smallint", FAMILY_NUMBER, 5, false, false},
    {"integer", FAMILY_NUMBER, 10, false, false},
    {"bigint", FAMILY_NUMBER, 19, false, false},
    {"numeric", FAMILY_NUMBER, 0, false, true},
    {"real", FAMILY_FLOAT, 9, true, false},
    {"double precision", FAMILY_FLOAT, 17, true, false},
    {"text", FAMILY_STRING, 0, false, false},
    {"character varying", FAMILY_STRING, 0, false, true},
    {"character", FAMILY_STRING, 0, false, true},
    {"name", FAMILY_OWN, 0, true, false},
    {"\"char\"", FAMILY_OWN, 0, true, false},
    {"date", FAMILY_MOMENT, 0, true, false},
    {"timestamp without time zone", FAMILY_MOMENT, 1, true, true},
    {"timestamp with time zone", FAMILY_OWN, 0, true, true},
    {"time without time zone", FAMILY_OWN, 0, true, true},
    {"time with time zone", FAMILY_OWN, 0, true, true},
    {"interval", FAMILY_OWN, 0, true, true},
    {"bit varying", FAMILY_OWN, 0, false, true},
    {"money", FAMILY_OWN, 0, true, false},
};

static const struct known *look_up(const struct type *type)
{
    static const struct known other = {"", FAMILY_OWN, 0, false, false};
    for (size_t i = 0; i < COUNT_OF(known_types); i++) {
        if (strcmp(known_types[i].base, type->base) == 0)
            return &known_types[i];
    }
    return &other;
}

static bool is(const struct type *type, const char *base)
{
    return strcmp(type->base, base) == 0;
}

struct type type_parse(const char *text)
{
    struct type type = {.length = -1};
    size_t length = strlen(text);
    type.array = length > 2 && strcmp(text + length - 2, "[]") == 0;
    snprintf(type.base, sizeof type.base, "%.*s", (int)MIN_OF(length - (type.array ? 2 : 0), 1000), text);
    char *open = type_is_built_in(&type) ? strchr(type.base, '(') : NULL;
    const char *close = open != NULL ? strchr(open, ')') : NULL;
    if (close != NULL) {
        char *rest;
        long first = strtol(open + 1, &rest, 10);
        long second = *rest == ',' ? strtol(rest + 1, NULL, 10) : 0;
        type.length = (int)MIN_OF(MAX_OF(first, 0), 100000000);
        type.scale = (int)MIN_OF(MAX_OF(second, -1000), 1000);
        memmove(open, close + 1, strlen(close + 1) + 1);
    }
    if (is(&type, "bpchar"))
        snprintf(type.base, sizeof type.base, "character");
    return type;
}

bool type_equals(const struct type *a, const struct type *b)
{
    return is(a, b->base) && a->array == b->array && a->length == b->length && a->scale == b->scale;
}

bool type_is_akin(const struct type *a, const struct type *b)
{
    enum family family = look_up(a)->family;
    return a->array == b->array && (is(a, b->base) || (family != FAMILY_OWN && family == look_up(b)->family));
}

static bool holds_number(const struct type *wide, const struct type *narrow)
{
    int digits = look_up(narrow)->digits;
    if (!is(wide, "numeric"))
        return digits > 0 && look_up(wide)->digits >= digits;
    if (wide->length < 0 || (digits == 0 && narrow->length < 0))
        return wide->length < 0;
    return wide->scale >= narrow->scale &&
           wide->length - wide->scale >= (digits > 0 ? digits : narrow->length - narrow->scale);
}

bool type_holds(const struct type *wide, const struct type *narrow)
{
    const struct known *known = look_up(wide);
    if (type_equals(wide, narrow) || (is(wide, "text") && !wide->array))
        return true;
    if (!type_is_akin(wide, narrow))
        return false;
    if (known->family == FAMILY_NUMBER)
        return holds_number(wide, narrow);
    /* A character column does not keep the spaces at a value's end apart from its own padding. */
    if (known->digits < look_up(narrow)->digits || (is(wide, "character") && !is(narrow, "character")))
        return false;
    if (wide->length < 0 || is(narrow, "date"))
        return true;
    /* Times without a precision have six digits. */
    int length = narrow->length < 0 && known->rounds ? 6 : narrow->length;
    return known->grows && length >= 0 && wide->length >= length;
}

bool type_may_round(const struct type *target, const struct type *given)
{
    /* The elements may be of a domain, whose precision the type's name does not show. */
    if (target->array && !type_is_built_in(target))
        return look_up(given)->rounds || is(given, "numeric");
    /* One pads and loses the spaces at a value's end; the other drops spacing, order and repeated members. */
    if (is(target, "character") || is(target, "jsonb"))
        return !is(target, given->base) && !(is(given, "uuid") && target->length == UUID_LENGTH);
    return look_up(target)->rounds && !is(target, given->base) && !type_holds(target, given);
}

const char *type_widest(const struct type *a, const struct type *b)
{
    enum family family = look_up(a)->family;
    if (family == FAMILY_STRING)
        return "text";
    if (is(a, "numeric") || is(b, "numeric"))
        return "numeric";
    return look_up(look_up(a)->digits >= look_up(b)->digits ? a : b)->base;
}

const char *type_cast_name(const struct type *type)
{
    const char *base = look_up(type)->base;
    /* Without a length, `character` would mean one. */
    return is(type, "character") ? "bpchar" : *base != '\0' ? base : NULL;
}

/* The tables are described with only pg_catalog on the search path, so all other types have a schema. */
bool type_is_built_in(const struct type *type)
{
    return strchr(type->base, '.') == NULL;
}

bool type_is_json(const struct type *type)
{
    return !type->array && (is(type, "json") || is(type, "jsonb"));
}

bool type_is_number(const struct type *type)
{
    return !type->array && look_up(type)->family == FAMILY_NUMBER;
}

bool type_is_float(const struct type *type)
{
    return !type->array && look_up(type)->family == FAMILY_FLOAT;
}
