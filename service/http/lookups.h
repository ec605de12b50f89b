/* The page's look-ups of an event or aggregate. No request waits for a server: the first leaves its question
 * here and gets 202, the background job answers it, and a repeated request takes the answer. */
#pragma once

#include "outboxd/contract/background_job.h"
#include "outboxd/http/http.h"

struct lookups;

struct lookups *lookups_new(void);
/* When the job is not running. Takes NULL too. */
void lookups_free(struct lookups *lookups);

/* On the loop, as the route /explain.json. It holds 4 questions, and says 503 to more. */
int lookups_answer(struct lookups *lookups, const struct http_server *server, struct buffer *body);
/* In the background job. */
void lookups_run(struct lookups *lookups, const struct job_run *run);
