/* Tells whether a text is JSON by RFC 8259. cJSON cannot: it takes 01 and control characters, and rejects
 * half a surrogate pair and long numbers, all of which a json column treats the other way round. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JSON_DEPTH_MAX 1000

/* A NUL must follow the text. False for invalid UTF-8, and beyond JSON_DEPTH_MAX. */
bool json_syntax_is_valid(const char *text, size_t length);
