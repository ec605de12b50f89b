#include "tray.h"

#include "connection.h"

void tray_open(struct tray *tray, struct broker *broker, const char *consumer)
{
    *tray = (struct tray){.broker = broker, .consumer = consumer};
    pthread_mutex_lock(&broker->lock);
    LIST_INSERT_HEAD(&broker->trays, tray, link);
    pthread_mutex_unlock(&broker->lock);
}

static void destroy_from(struct buffer *messages, size_t first)
{
    for (size_t i = first; i < messages->length / sizeof(natsMsg *); i++)
        natsMsg_Destroy(((natsMsg **)messages->data)[i]);
    buffer_free(messages);
}

void tray_close(struct tray *tray)
{
    pthread_mutex_lock(&tray->broker->lock);
    LIST_REMOVE(tray, link);
    pthread_mutex_unlock(&tray->broker->lock);
    destroy_from(&tray->arrived, 0);
    destroy_from(&tray->taken, tray->next);
    tray->broker = NULL;
}

natsStatus tray_next(struct tray *tray, int64_t wait_ms, natsMsg **message)
{
    if (tray->next == tray->taken.length / sizeof(natsMsg *)) {
        struct broker *broker = tray->broker;
        const struct timespec deadline = broker_deadline(wait_ms);
        buffer_clear(&tray->taken);
        tray->next = 0;
        pthread_mutex_lock(&broker->lock);
        tray->awaited = wait_ms > 0;
        while (tray->awaited && tray->arrived.length == 0 && !broker->closed)
            tray->awaited = pthread_cond_timedwait(&broker->changed, &broker->lock, &deadline) == 0;
        tray->awaited = false;
        const struct buffer emptied = tray->taken;
        tray->taken = tray->arrived;
        tray->arrived = emptied;
        bool closed = broker->closed;
        pthread_mutex_unlock(&broker->lock);
        if (tray->taken.length == 0)
            return closed ? NATS_CONNECTION_CLOSED : NATS_TIMEOUT;
    }
    *message = ((natsMsg **)tray->taken.data)[tray->next++];
    return NATS_OK;
}

bool tray_offer(struct broker *broker, const char *address, natsMsg *message)
{
    struct tray *tray;
    pthread_mutex_lock(&broker->lock);
    LIST_FOREACH (tray, &broker->trays, link) {
        if (strstr(address, tray->consumer) == NULL)
            continue;
        buffer_add(&tray->arrived, &message, sizeof(natsMsg *));
        if (tray->awaited)
            pthread_cond_broadcast(&broker->changed);
        break;
    }
    pthread_mutex_unlock(&broker->lock);
    return tray != NULL;
}
