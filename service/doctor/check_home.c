/* The checks that this database is the outbox's home, and that a copy of it would be noticed. */
#include "checkup.h"

#include "outboxd/nats/channel.h"

void check_home(struct checkup *checkup, const cJSON *home)
{
    const char *state = status_text(home, "state");
    if (strcmp(state, "doubt") == 0)
        checkup_fail(checkup, CHECK_HOME, status_text(home, "remedy"), "%s", status_text(home, "problem"));
    else if (strcmp(state, "home") == 0)
        checkup_pass(checkup, CHECK_HOME, "this database is the outbox's home");
    else
        checkup_warn(
            checkup, CHECK_HOME,
            "A publisher does so within seconds of reaching both servers. If one is running, read its log.",
            "nothing is sent until a publisher has checked that this database is not a copy, as after "
            "each start of PostgreSQL");
}

void check_channel(struct checkup *checkup, struct broker *broker)
{
    struct error error = {0};
    struct channel *channel = channel_open(broker, "doctor", &error);
    if (channel == NULL)
        checkup_warn(checkup, CHECK_HOME,
                     "Let the publishers' NATS user publish and subscribe to " CHANNEL_SUBJECTS ".",
                     "%s, so a snapshot of the database that runs beside it may go unnoticed", error.text);
    channel_close(channel);
}
