/* The INFO line that a NATS server sends first, before TLS and login. nats.c keeps it to itself. */
#pragma once

#include "outboxd/nats/broker.h"

/* A version as one number that compares rightly. */
#define GREETING_VERSION(major, minor, patch) ((major)*1000000 + (minor)*1000 + (patch))

struct greeting {
    char version_text[32];
    int version;
    char server[256];
    char cluster[256]; /* empty outside a cluster */
    char domain[256];
    bool has_jetstream;
    bool wants_login;
};

/* Opens a second connection to the server that `broker` reached, and sends nothing on it; once
 * that has worked, the result is kept.
 * Blocks for 2 s at most per address of the name, plus its lookup. */
bool greeting_read(struct broker *broker, struct greeting *greeting, struct error *error);
/* The version that the answering server has put into the config of a stream or consumer; 0 before 2.11. */
int greeting_version_in(const cJSON *config);
bool greeting_parse(const char *line, size_t length, struct greeting *greeting);
