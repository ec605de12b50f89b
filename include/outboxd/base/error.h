/* Errors travel up in a struct that the caller owns. A function that can fail returns false or
 * NULL and fills it; whoever handles the error logs it, once. */
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_NONE,
    ERROR_FINDING,     /* a check ran and found a problem */
    ERROR_USAGE,       /* wrong usage or settings: trying again cannot help */
    ERROR_UNAVAILABLE, /* no connection or no answer: the outcome is unknown, and a retry may work */
    ERROR_DENIED,      /* the server does not permit it */
    ERROR_FAILED,      /* the work could not be done */
};

struct error {
    enum error_kind kind;
    char sqlstate[6]; /* from PostgreSQL, else empty */
    int api_code;     /* JetStream's err_code, else 0 */
    char text[768];
};

/* Both return false, for `return error_set(...)`. */
bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts "context: " before the text. */
bool error_wrap(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

bool error_is_sqlstate(const struct error *error, const char *sqlstate);
