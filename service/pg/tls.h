/* The TLS parameters that outboxd sets over those of the URL and the PG* variables. */
#pragma once

#include "outboxd/base/error.h"

/* Static texts. NULL leaves the parameter to libpq. */
struct tls_choice {
    const char *mode; /* sslmode */
    const char *root; /* sslrootcert */
};

/* `url` is one that libpq can read. `least_mode` may be NULL. */
bool tls_choose(const char *url, const char *least_mode, struct tls_choice *choice, struct error *error);
