#include "lookups.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"
#include "outboxd/nats/whereabouts.h"
#include "outboxd/store/explain.h"
#include "query.h"

#include <event2/http.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    LOOKUPS_MAX = 4,
    /* The page asks several times a second. A question that nobody repeats is dropped, answered or not. */
    ABANDONED_MS = 5000,
    HTTP_ACCEPTED_STATUS = 202,
};

/* Only the job touches a lookup that is RUNNING, but for its question, which both read. */
enum lookup_state {
    LOOKUP_FREE,
    LOOKUP_WANTED,
    LOOKUP_RUNNING,
    LOOKUP_ANSWERED
};

static const char *const part_names[] = {"event_id", "aggregate_type", "aggregate_id"};
#define PARTS COUNT_OF(part_names)

struct lookup {
    _Atomic int state;
    int64_t asked_at_ms; /* the loop's */
    struct buffer parts[PARTS];
    int status;
    cJSON *answer;
};

struct lookups {
    struct lookup item[LOOKUPS_MAX];
};

struct lookups *lookups_new(void)
{
    return memory_zeroed(1, sizeof(struct lookups));
}

static void clear(struct lookup *lookup)
{
    for (size_t i = 0; i < PARTS; i++)
        buffer_free(&lookup->parts[i]);
    cJSON_Delete(lookup->answer);
    lookup->answer = NULL;
    lookup->state = LOOKUP_FREE;
}

void lookups_free(struct lookups *lookups)
{
    for (int i = 0; lookups != NULL && i < LOOKUPS_MAX; i++)
        clear(&lookups->item[i]);
    free(lookups);
}

static bool change_state(struct lookup *lookup, int from, int to)
{
    return atomic_compare_exchange_strong(&lookup->state, &from, to);
}

static cJSON *create_problem(const char *text)
{
    struct buffer printable = {0};
    text_add_printable(&printable, text);
    cJSON *problem = cJSON_CreateObject();
    json_add_text(problem, "error", buffer_text(&printable));
    buffer_free(&printable);
    return problem;
}

static void add_json(struct buffer *body, cJSON *json)
{
    char *text = cJSON_PrintUnformatted(json);
    REQUIRE(text != NULL);
    buffer_add_text(body, text);
    cJSON_free(text);
    cJSON_Delete(json);
}

static bool asks(const struct lookup *lookup, const char *const parts[PARTS])
{
    for (size_t i = 0; i < PARTS; i++) {
        if (strcmp(buffer_text(&lookup->parts[i]), parts[i] != NULL ? parts[i] : "") != 0)
            return false;
    }
    return true;
}

/* The lookup with this question, else a free one, else NULL. */
static struct lookup *find(struct lookups *lookups, const char *const parts[PARTS])
{
    struct lookup *found = NULL;
    for (struct lookup *lookup = lookups->item; lookup < lookups->item + LOOKUPS_MAX; lookup++) {
        if (clock_now_ms() - lookup->asked_at_ms > ABANDONED_MS &&
            (change_state(lookup, LOOKUP_WANTED, LOOKUP_FREE) || lookup->state == LOOKUP_ANSWERED))
            clear(lookup);
        if (lookup->state == LOOKUP_FREE ? found == NULL : asks(lookup, parts))
            found = lookup;
    }
    return found;
}

int lookups_answer(struct lookups *lookups, const struct http_server *server, struct buffer *body)
{
    const char *parts[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = http_parameter(server, part_names[i]);
    if ((parts[1] != NULL) + (parts[2] != NULL) != (parts[0] != NULL ? 0 : 2)) {
        add_json(body, create_problem("give either event_id, or aggregate_type and aggregate_id"));
        return HTTP_BADREQUEST;
    }
    struct lookup *lookup = find(lookups, parts);
    if (lookup == NULL) {
        add_json(body, create_problem("too many look-ups are under way; try again in a few seconds"));
        return HTTP_SERVUNAVAIL;
    }
    lookup->asked_at_ms = clock_now_ms();
    if (lookup->state == LOOKUP_ANSWERED) {
        add_json(body, lookup->answer);
        lookup->answer = NULL;
        clear(lookup);
        return lookup->status;
    }
    if (lookup->state == LOOKUP_FREE) {
        for (size_t i = 0; i < PARTS; i++) {
            if (parts[i] != NULL)
                buffer_add_text(&lookup->parts[i], parts[i]);
        }
        lookup->state = LOOKUP_WANTED;
    }
    buffer_add_text(body, "{}");
    return HTTP_ACCEPTED_STATUS;
}

void lookups_run(struct lookups *lookups, const struct job_run *run)
{
    for (struct lookup *lookup = lookups->item; lookup < lookups->item + LOOKUPS_MAX; lookup++) {
        if (!change_state(lookup, LOOKUP_WANTED, LOOKUP_RUNNING))
            continue;
        const struct explain_question question = {lookup->parts[0].data, lookup->parts[1].data,
                                                  lookup->parts[2].data, EXPLAIN_EVENTS_DEFAULT};
        struct error error = {0};
        lookup->answer = store_explain(store_on_async(run->async), &question, &error);
        lookup->status = lookup->answer != NULL      ? HTTP_OK
                         : error.kind == ERROR_USAGE ? HTTP_BADREQUEST
                                                     : HTTP_SERVUNAVAIL;
        if (lookup->answer != NULL)
            whereabouts_add(run->broker, "this publisher cannot reach NATS", lookup->answer);
        else
            lookup->answer = create_problem(error.text);
        lookup->state = LOOKUP_ANSWERED;
    }
}
