#pragma once

#include "checkup.h"

/* Judges the member `mirrors` of outbox.status(). */
void check_mirrors(struct checkup *checkup, const cJSON *mirrors);
