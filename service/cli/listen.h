/* --listen, for the commands that serve probes and metrics beside their work. */
#pragma once

#include "outboxd/cli/command.h"
#include "outboxd/http/probes.h"

/* Not a variable: OUTBOXD_LISTEN is the address of a publisher, which may share this environment. */
/* clang-format off */
#define LISTEN_FLAG {"listen", "ADDRESS", NULL, "Where to serve probes and metrics, such as 127.0.0.1:9478", 0}
/* clang-format on */

/* *probes is NULL if there is no address, or it is `off`. */
bool listen_open(const struct arguments *arguments, struct probes **probes, struct error *error);
