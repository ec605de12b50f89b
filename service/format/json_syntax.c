#include "outboxd/format/json_syntax.h"

#include "outboxd/base/text.h"

#include <ctype.h>

/* Each of these returns the end of what it has passed over, or NULL if that is malformed. */

static const char *pass_space(const char *at)
{
    return at != NULL ? at + strspn(at, TEXT_SPACE) : NULL;
}

static const char *pass_digits(const char *at)
{
    size_t digits = strspn(at, "0123456789");
    return digits > 0 ? at + digits : NULL;
}

static const char *pass_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : pass_digits(at);
    if (at != NULL && *at == '.')
        at = pass_digits(at + 1);
    if (at != NULL && (*at == 'e' || *at == 'E'))
        at = pass_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *pass_escape(const char *at)
{
    if (*at != 'u')
        return *at != '\0' && strchr("\"\\/bfnrt", *at) != NULL ? at + 1 : NULL;
    for (int i = 1; i <= 4; i++) {
        if (!isxdigit((unsigned char)at[i]))
            return NULL;
    }
    return at + 5;
}

static const char *pass_string(const char *at)
{
    if (*at++ != '"')
        return NULL;
    while (at != NULL && *at != '"')
        at = (unsigned char)*at < ' ' ? NULL : *at == '\\' ? pass_escape(at + 1) : at + 1;
    return at != NULL ? at + 1 : NULL;
}

static const char *pass_value(const char *at, int depth);

static const char *pass_items(const char *at, char closing, int depth)
{
    at = pass_space(at);
    if (*at == closing)
        return at + 1;
    for (;; at++) {
        if (closing == '}' && ((at = pass_space(pass_string(pass_space(at)))) == NULL || *at++ != ':'))
            return NULL;
        at = pass_value(at, depth);
        if (at == NULL || *at != ',')
            return at != NULL && *at == closing ? at + 1 : NULL;
    }
}

/* With the white space around it. */
static const char *pass_value(const char *at, int depth)
{
    at = pass_space(at);
    if (*at == '{' || *at == '[')
        return depth < JSON_DEPTH_MAX ? pass_space(pass_items(at + 1, *at == '{' ? '}' : ']', depth + 1))
                                      : NULL;
    if (text_starts_with(at, "true") || text_starts_with(at, "null") || text_starts_with(at, "false"))
        return pass_space(at + (*at == 'f' ? 5 : 4));
    return pass_space(*at == '"' ? pass_string(at) : pass_number(at));
}

bool json_syntax_is_valid(const char *text, size_t length)
{
    return pass_value(text, 0) == text + length && text_is_utf8(text, length);
}
