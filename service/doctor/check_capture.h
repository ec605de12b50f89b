#pragma once

#include "checkup.h"

/* Judges the result of outbox.capture_status(). */
void check_capture(struct checkup *checkup, const cJSON *captures);
