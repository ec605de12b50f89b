/* Steps that run side by side. */
#pragma once

#include "outboxd/base/error.h"

#include <stddef.h>

struct step {
    bool (*run)(void *argument, struct error *error);
    void *argument;
};

/* Runs the first on this thread and each other on its own, and waits for all. The error is that of the
 * first in the list that failed. */
bool parallel_run(const struct step *steps, size_t count, struct error *error);
