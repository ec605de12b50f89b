/* A stored message as the line of JSON that `tail` prints. */
#pragma once

#include "outboxd/nats/reader.h"

void line_print(const char *stream, const struct stored_message *message);
