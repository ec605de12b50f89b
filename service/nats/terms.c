#include "terms.h"

#include "connection.h"
#include "outboxd/base/memory.h"

#include <stdlib.h>

/* One for each stream that was read, and a topology has at most 255. */
struct known_terms {
    LIST_ENTRY(known_terms) link;
    char *stream;
    struct terms terms;
};

static struct known_terms *find(struct broker *broker, const char *stream)
{
    struct known_terms *known;
    LIST_FOREACH (known, &broker->terms, link) {
        if (strcmp(known->stream, stream) == 0)
            return known;
    }
    return NULL;
}

void terms_load(struct broker *broker, const char *stream, struct terms *terms)
{
    pthread_mutex_lock(&broker->lock);
    const struct known_terms *known = find(broker, stream);
    *terms = known != NULL ? known->terms : (struct terms){0};
    pthread_mutex_unlock(&broker->lock);
}

void terms_store(struct broker *broker, const char *stream, const struct terms *terms)
{
    pthread_mutex_lock(&broker->lock);
    struct known_terms *known = find(broker, stream);
    if (known == NULL) {
        known = memory_zeroed(1, sizeof *known);
        known->stream = memory_copy_text(stream);
        LIST_INSERT_HEAD(&broker->terms, known, link);
    }
    known->terms = *terms;
    pthread_mutex_unlock(&broker->lock);
}

void terms_free(struct broker *broker)
{
    for (struct known_terms *known = LIST_FIRST(&broker->terms), *next; known != NULL; known = next) {
        next = LIST_NEXT(known, link);
        free(known->stream);
        free(known);
    }
}
