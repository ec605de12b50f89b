/* From settings to a nats.c connection. Secrets are read anew for each. */
#include "connection.h"

#include "outboxd/base/clock.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    CONNECT_MS = 2000,
    HANDSHAKE_S = 3,
    WRITE_MS = 5000,
    /* A silent server is given up after three pings. */
    PING_MS = 2000,
    PINGS_OUT = 2,
    PEM_PREFACE_LINES = 10000,
};

struct credentials {
    struct broker_address addresses[BROKER_ADDRESSES_MAX];
    size_t address_count;
    struct buffer password, token, seed, jwt;
    char public_nkey[BROKER_NKEY_SIZE];
};

/* The address that answered last is tried first, so that a mute one costs its wait only once. */
static atomic_size_t preferred;

void broker_try_next_address(void)
{
    preferred++;
}

/* nats.c would fail only as it connects, and without naming the file. */
static bool check_pem(const char *flag, const char *path, struct error *error)
{
    if (path == NULL)
        return true;
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return error_set(error, ERROR_USAGE, "--%s: cannot use %.200s: %m", flag, secret_shown_path(path));
    char line[128];
    bool found = false;
    for (int lines = 0; !found && lines < PEM_PREFACE_LINES && fgets(line, sizeof line, file) != NULL;
         lines++)
        found = strstr(line, "-----BEGIN ") != NULL;
    fclose(file);
    return found || error_set(error, ERROR_USAGE,
                              "--%s must be a PEM file in ASCII or UTF-8, and %.200s is not", flag, path);
}

static bool check_word(const char *flag, const char *word, const char *refused, struct error *error)
{
    if (word == NULL)
        return true;
    bool fine =
        strlen(word) <= 128 && word[0] != '.' && word[strlen(word) - 1] != '.' && strstr(word, "..") == NULL;
    for (const char *c = word; *c != '\0'; c++)
        fine = fine && *c > ' ' && *c <= '~' && strchr(refused, *c) == NULL;
    return fine ||
           error_set(
               error, ERROR_USAGE,
               "--%s must be at most 128 printable characters, without space, an empty part or any of %s",
               flag, refused);
}

static bool check_choices(const struct broker_config *config, const struct credentials *read,
                          struct error *error)
{
    if ((config->tls_cert == NULL) != (config->tls_key == NULL))
        return error_set(error, ERROR_USAGE, "--nats-tls-cert and --nats-tls-key must be given together");
    if (read->password.length > 0 && config->user == NULL && read->addresses[0].user.length == 0)
        return error_set(error, ERROR_USAGE, "--nats-password needs --nats-user");
    if ((config->user != NULL) + (read->token.length > 0) + (config->nkey_file != NULL) +
            (config->creds_file != NULL) >
        1)
        return error_set(
            error, ERROR_USAGE,
            "give only one of --nats-user, --nats-token, --nats-nkey-file and --nats-creds-file");
    if (config->domain != NULL && config->api_prefix != NULL)
        return error_set(error, ERROR_USAGE, "give only one of --nats-domain and --nats-api-prefix");
    return check_pem("nats-tls-ca", config->tls_ca, error) &&
           check_pem("nats-tls-cert", config->tls_cert, error) &&
           check_pem("nats-tls-key", config->tls_key, error) &&
           check_word("nats-domain", config->domain, ".*>", error) &&
           check_word("nats-api-prefix", config->api_prefix, "*>", error) &&
           check_word("nats-inbox-prefix", config->inbox_prefix, "*>", error);
}

/* Adds the first word that starts so. Key files have banners and prose around theirs. */
static void add_word(struct buffer *out, const char *text, const char *start)
{
    while (*(text += strspn(text, TEXT_SPACE)) != '\0' && !text_starts_with(text, start))
        text += strcspn(text, TEXT_SPACE);
    buffer_add(out, text, strcspn(text, TEXT_SPACE));
}

/* nats.c would read a creds file only after it has connected, and would not say what is wrong with it. */
static bool read_keys(const struct broker_config *config, struct credentials *read, struct error *error)
{
    bool creds = config->creds_file != NULL;
    const struct secret keys = {.flag = creds ? "nats-creds" : "nats-nkey",
                                .file = creds ? config->creds_file : config->nkey_file,
                                .many_lines = true};
    if (keys.file == NULL)
        return true;
    struct buffer text = {0};
    bool readable = secret_read(&keys, &text, error);
    add_word(&read->jwt, buffer_text(&text), "eyJ");
    add_word(&read->seed, buffer_text(&text), "SU");
    secret_forget(&text);
    if (!readable)
        return false;
    if (creds && read->jwt.length == 0)
        return error_set(error, ERROR_USAGE,
                         "--nats-creds-file holds no JWT; a seed alone goes in --nats-nkey-file");
    return broker_public_nkey(buffer_text(&read->seed), read->public_nkey) ||
           error_set(error, ERROR_USAGE, "--%s-file must hold a user's seed: 58 characters, starting SU",
                     keys.flag);
}

static bool read_credentials(const struct broker_config *config, struct credentials *read,
                             struct error *error)
{
    struct buffer urls = {0};
    if (secret_read(&config->url, &urls, error))
        read->address_count = broker_parse_urls(buffer_text(&urls), read->addresses, error);
    secret_forget(&urls);
    return read->address_count > 0 && secret_read(&config->password, &read->password, error) &&
           secret_read(&config->token, &read->token, error) && check_choices(config, read, error) &&
           read_keys(config, read, error);
}

static void forget_credentials(struct credentials *read)
{
    for (size_t i = 0; i < read->address_count; i++)
        broker_address_free(&read->addresses[i]);
    secret_forget(&read->password);
    secret_forget(&read->token);
    secret_forget(&read->seed);
    secret_forget(&read->jwt);
}

bool broker_check_config(const struct broker_config *config, struct error *error)
{
    struct credentials read = {0};
    bool fine = read_credentials(config, &read, error);
    forget_credentials(&read);
    return fine;
}

/* nats.c leaves out a signature that begins with a zero byte, so 1 in 256 right logins is refused. Such a
 * login is made again, for a new nonce. nats.c signs on the thread that connects. */
enum {
    LOGIN_ATTEMPTS = 5
};
static _Thread_local bool signature_left_out;

static natsStatus sign(char **failure, unsigned char **signature, int *length, const char *nonce, void *seed)
{
    (void)failure;
    natsStatus status = nats_Sign(seed, nonce, signature, length);
    signature_left_out = status == NATS_OK && (*signature)[0] == 0;
    return status;
}

static natsStatus give_jwt(char **copy, char **failure, void *jwt)
{
    (void)failure;
    *copy = memory_copy_text(jwt); /* nats.c frees it */
    return NATS_OK;
}

static natsStatus set_identity(natsOptions *options, const struct broker_config *config,
                               const struct credentials *read, const struct broker_address *address)
{
    const char *password = buffer_text(read->password.length > 0 ? &read->password : &address->password);
    if (config->creds_file != NULL)
        return natsOptions_SetUserCredentialsCallbacks(options, give_jwt, read->jwt.data, sign,
                                                       read->seed.data);
    if (config->nkey_file != NULL)
        return natsOptions_SetNKey(options, read->public_nkey, sign, read->seed.data);
    if (read->token.length > 0)
        return natsOptions_SetToken(options, read->token.data);
    if (config->user != NULL)
        return natsOptions_SetUserInfo(options, config->user, password);
    if (address->has_password || read->password.length > 0)
        return natsOptions_SetUserInfo(options, buffer_text(&address->user), password);
    return address->user.length > 0 ? natsOptions_SetToken(options, address->user.data) : NATS_OK;
}

static const char *login_name(const struct broker_config *config, const struct credentials *read,
                              const struct broker_address *address)
{
    if (read->seed.length > 0)
        return read->public_nkey;
    if (config->user != NULL)
        return config->user;
    /* Without a password, what stands before the @ is a token. */
    return address->has_password || read->password.length > 0 ? buffer_text(&address->user) : "";
}

static bool wants_tls(const struct broker_config *config, const struct broker_address *address)
{
    return address->tls || config->tls_ca != NULL || config->tls_cert != NULL;
}

static natsStatus set_tls(natsOptions *options, const struct broker_config *config,
                          const struct broker_address *address)
{
    /* Without these, nats.c still turns TLS on, and checks the host, for a server that demands it. */
    if (!wants_tls(config, address))
        return NATS_OK;
    natsStatus status = natsOptions_SetSecure(options, true);
    if (status == NATS_OK)
        status = natsOptions_SetExpectedHostname(options, address->host);
    if (status == NATS_OK && config->tls_ca != NULL)
        status = natsOptions_LoadCATrustedCertificates(options, config->tls_ca);
    if (status == NATS_OK && config->tls_cert != NULL)
        status = natsOptions_LoadCertificatesChain(options, config->tls_cert, config->tls_key);
    return status;
}

static natsStatus set_behaviour(natsOptions *options, const struct dial_plan *plan, const char *address)
{
    char url[400];
    snprintf(url, sizeof url, "nats://%s", address);
    const natsStatus results[] = {
        natsOptions_SetURL(options, url),
        natsOptions_SetName(options, "outboxd"),
        natsOptions_SetAllowReconnect(options, false),
        natsOptions_SetTimeout(options, CONNECT_MS),
        natsOptions_SetWriteDeadline(options, WRITE_MS),
        natsOptions_SetPingInterval(options, PING_MS),
        natsOptions_SetMaxPingsOut(options, PINGS_OUT),
        natsOptions_SetSendAsap(options, !plan->gather),
        natsOptions_SetIOBufSize(options, 65536),
        natsOptions_SetErrorHandler(options, plan->on_error, plan->argument),
        natsOptions_SetClosedCB(options, plan->on_closed, plan->argument),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (results[i] != NATS_OK)
            return results[i];
    }
    return NATS_OK;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* nats.c makes the TLS handshake on a blocking socket with no deadline. A signal to this thread
 * makes that read fail. */
static natsStatus connect_with_deadline(natsConnection **connection, natsOptions *options)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    struct sigevent notice = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    notice._sigev_un._tid = gettid();
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &notice, &timer) != 0)
        return NATS_SYS_ERROR;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = HANDSHAKE_S, .it_interval.tv_sec = 1},
                  NULL);
    natsStatus status = natsConnection_Connect(connection, options);
    timer_delete(timer);
    return status;
}

static natsStatus log_in(natsConnection **connection, natsOptions *options)
{
    for (int attempt = 1;; attempt++) {
        signature_left_out = false;
        natsStatus status = connect_with_deadline(connection, options);
        if (status == NATS_OK || !signature_left_out || attempt == LOGIN_ATTEMPTS)
            return status;
    }
}

bool broker_fail(struct error *error, natsStatus status)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);
    const char *after_place = text != NULL ? strstr(text, "): ") : NULL;
    if (after_place != NULL && text[0] == '(')
        text = after_place + 3;
    if (text == NULL || *text == '\0' || last != status)
        text = natsStatus_GetText(status);
    return error_set(error, ERROR_UNAVAILABLE, "%s",
                     status == NATS_NO_SERVER ? "no server answers there, or the host name is unknown"
                                              : text);
}

static void fail_connecting(const struct broker_config *config, const struct credentials *read,
                            const struct broker_address *address, natsStatus status, struct error *error)
{
    broker_fail(error, status);
    bool anonymous =
        config->user == NULL && read->token.length + read->seed.length + address->user.length == 0;
    if (status == NATS_CONNECTION_AUTH_FAILED)
        error_set(error, ERROR_UNAVAILABLE, "%s. %s%s", error->text,
                  anonymous ? "No credentials were given: use nats://USER:PASSWORD@HOST, or see --help"
                            : "Check the credentials",
                  secret_space_note(read->token.length > 0 ? &read->token : &read->password));
    else if (status == NATS_TIMEOUT && wants_tls(config, address))
        error_set(error, ERROR_UNAVAILABLE, "%s. If the server has handshake_first, it must be auto",
                  error->text);
}

static natsConnection *try_address(const struct dial_plan *plan, const struct credentials *read,
                                   const struct broker_address *address, struct broker_facts *facts,
                                   struct error *error)
{
    bool ipv6 = strchr(address->host, ':') != NULL;
    snprintf(facts->address, sizeof facts->address, "%s%s%s:%d", ipv6 ? "[" : "", address->host,
             ipv6 ? "]" : "", address->port);
    snprintf(facts->login, sizeof facts->login, "%s", login_name(plan->config, read, address));
    natsOptions *options = NULL;
    natsConnection *connection = NULL;
    natsStatus status = natsOptions_Create(&options);
    if (status == NATS_OK)
        status = set_behaviour(options, plan, facts->address);
    if (status == NATS_OK)
        status = set_identity(options, plan->config, read, address);
    if (status == NATS_OK)
        status = set_tls(options, plan->config, address);
    int64_t began_ms = clock_now_ms();
    if (status == NATS_OK)
        status = log_in(&connection, options);
    if (status == NATS_SSL_ERROR && clock_now_ms() - began_ms >= HANDSHAKE_S * 1000)
        error_set(error, ERROR_UNAVAILABLE, "the TLS handshake did not end within %d s", HANDSHAKE_S);
    else if (status != NATS_OK)
        fail_connecting(plan->config, read, address, status, error);
    natsOptions_Destroy(options);
    return connection;
}

natsConnection *dial(const struct dial_plan *plan, struct broker_facts *facts, struct error *error)
{
    struct credentials read = {0};
    natsConnection *connection = NULL;
    if (read_credentials(plan->config, &read, error)) {
        struct buffer failures = {0};
        size_t first = preferred;
        for (size_t i = 0; i < read.address_count && connection == NULL; i++) {
            size_t index = (first + i) % read.address_count;
            connection = try_address(plan, &read, &read.addresses[index], facts, error);
            if (connection != NULL)
                preferred = index;
            else
                buffer_printf(&failures, "%s%s: %s", i > 0 ? "; at " : "", facts->address, error->text);
        }
        if (connection == NULL)
            error_set(error, ERROR_UNAVAILABLE, "cannot connect to NATS at %s", buffer_text(&failures));
        buffer_free(&failures);
    }
    forget_credentials(&read);
    return connection;
}
