/* What cJSON lacks: exact integers, and lookups that tolerate a missing member or object. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

const cJSON *json_member(const cJSON *object, const char *name);
/* Exact up to 2^53. 0 for anything but a number. */
int64_t json_to_int(const cJSON *item);
int64_t json_int(const cJSON *object, const char *name);
/* Owned by the object. NULL for anything but a string. */
const char *json_text(const cJSON *object, const char *name);
bool json_bool(const cJSON *object, const char *name);

/* cJSON would print a large number with an exponent. */
void json_add_int(cJSON *object, const char *name, int64_t value);
/* Adds null for NULL. */
void json_add_text(cJSON *object, const char *name, const char *text);

/* Prints one line on standard output, and frees the item. */
void json_print_line(cJSON *item);
