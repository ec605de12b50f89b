/* An application's URL carries parameters for its own driver or pool, which libpq refuses. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/error.h"

/* Where a URL's parameters start, at their ?; else its end. */
const char *url_find_query(const char *text);

/* Rewrites the parameters of a URL from db_normalize_url for libpq: drops those that mean nothing to outboxd,
 * translates those that libpq spells otherwise, and refuses the rest by name. `flag` is the URL's setting. */
bool url_translate_parameters(struct buffer *url, const char *flag, struct error *error);
