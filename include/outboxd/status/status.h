/* outbox.status(), as text for a terminal. */
#pragma once

#include "outboxd/base/buffer.h"
#include "outboxd/base/clock.h"

#include <cjson/cJSON.h>

/* On standard output. Users' text is made printable. */
void status_print(const cJSON *status);

/* Adds ascending numbers as "0-3, 8". */
void status_add_ranges(struct buffer *out, const cJSON *numbers);
/* A member that holds seconds, as a duration. */
const char *status_duration(const cJSON *object, const char *name, char text[CLOCK_DURATION_SIZE]);
/* A member that holds text; "" if it does not. */
const char *status_text(const cJSON *object, const char *name);
