/* What `retry` and `skip` share: a choice of events, and a report of what was changed. */
#pragma once

#include "outboxd/cli/command.h"

/* Skips the operands if there is a reason, and else retries them; with --all, every parked event. */
bool parked_resolve(const struct arguments *arguments, const char *reason, bool marker, struct error *error);
