/* What comes before and after reading: which tables a capture has, and going on after a gap. */
#pragma once

#include "session.h"

/* Gives the capture its name, and has the outbox take in the tables and the choice of columns of the options.
 */
bool setup_register(struct capture *capture, struct db *outbox, struct db *source, struct error *error);
/* Accepts the gap, and drops the slot if that cannot be read on. */
bool setup_skip_gap(const struct capture *capture, struct db *outbox, struct db *source, const char *cause,
                    struct error *error);
/* The capture's _capture_plan, which the caller frees. Fails if there is none. */
cJSON *setup_plan(const struct capture *capture, struct db *outbox, struct error *error);
