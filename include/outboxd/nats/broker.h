/* A connection to NATS, and JetStream's request API on it. Every call blocks, with a deadline, and
 * is safe from any thread; the publisher's loop makes them through tasks. A connection that is
 * lost stays lost: nats.c's own reconnection would replay old messages late. */
#pragma once

#include "outboxd/base/error.h"
#include "outboxd/base/secret.h"

#include <cjson/cJSON.h>
#include <stdint.h>

struct broker_config {
    struct secret url; /* a comma-separated list */
    struct secret password;
    struct secret token;
    const char *user; /* these are NULL when not given */
    const char *nkey_file;
    const char *creds_file;
    const char *tls_ca;
    const char *tls_cert;
    const char *tls_key;
    const char *domain;
    const char *api_prefix; /* stands for $JS.API; never together with a domain */
    const char *inbox_prefix;
};

struct broker;

struct broker_facts {
    char address[300];   /* host:port, without secrets */
    char login[128];     /* the user's name or public NKey; empty for a token or none */
    int64_t max_payload; /* the least of the server's, the account's and the user's */
};

/* Whether the settings can be read and agree with each other, without connecting. */
bool broker_check_config(const struct broker_config *config, struct error *error);
/* Tries each address for at most 3 s, plus name lookup. `config` must outlive the connection. */
struct broker *broker_connect(const struct broker_config *config, struct error *error);
/* Takes NULL too. No other call on it may be running. nats.c's global threads are left to end with
 * the process: nats_Close joins them without a deadline. */
void broker_close(struct broker *broker);
/* The next connection starts at the address after the one that answered last. */
void broker_try_next_address(void);
const struct broker_facts *broker_facts(const struct broker *broker);

/* Sends `body` (which may be NULL, and is freed) to $JS.API.<subject> and returns the reply, which
 * the caller frees. It waits 2 s at most. On failure the error is ERROR_DENIED if the user may not
 * publish there, ERROR_UNAVAILABLE without an answer, else ERROR_FAILED with JetStream's api_code. */
cJSON *broker_request(struct broker *broker, cJSON *body, struct error *error, const char *subject_format,
                      ...) __attribute__((format(printf, 4, 5)));

/* One entry of the URL list. */
struct broker_address {
    char host[256];
    int port;
    bool tls;
    struct buffer user; /* decoded; a token if there is no password */
    struct buffer password;
    bool has_password;
};

#define BROKER_ADDRESSES_MAX 16
/* Returns how many it read, or 0. Free each of them. No error shows any part of the list. */
size_t broker_parse_urls(const char *list, struct broker_address addresses[BROKER_ADDRESSES_MAX],
                         struct error *error);
void broker_address_free(struct broker_address *address);

/* Derives the public NKey from a user's seed. */
#define BROKER_NKEY_SIZE 57
bool broker_public_nkey(const char *seed, char public_key[BROKER_NKEY_SIZE]);
