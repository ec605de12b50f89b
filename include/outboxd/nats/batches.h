/* Whether a stream can be sent atomic batches. */
#pragma once

#include "outboxd/nats/stream.h"

/* The first versions whose batches are trusted: earlier ones can deadlock or crash on them. */
#define BATCH_VERSIONS "2.12.12 or 2.14.3"

/* Whether every server that holds the stream is known to be that new. An older leader would store the
 * messages of a batch singly, gaps included, and an older follower would crash. Blocks while it asks the
 * followers, whose answers are kept for a while: a second or two, and if `patient` up to ten. */
bool batches_suit_servers(struct broker *broker, const char *stream, const struct stream_info *info,
                          bool patient);
/* Sets info->batch_price. Blocks like the above. */
void batches_examine(struct broker *broker, const char *stream, struct stream_info *info);
/* For a version as GREETING_VERSION makes it. */
bool batches_suit_version(int version);
