/* The flags that commands share. */
#include "outboxd/cli/command.h"

#include "outboxd/base/memory.h"

#include <ctype.h>
#include <stdio.h>

static const struct flag output_flags[] = {
    {"json", NULL, NULL, "Print the result as JSON", 0},
    {0},
};

static const struct flag database_flags[] = {
    {"database-url", "URL", NULL, "PostgreSQL URL or keyword string; else DATABASE_URL, then PG*",
     FLAG_VARIABLE},
    {"database-url-file", "FILE", NULL, "The same from a file, read at each connection", FLAG_VARIABLE},
    {"database-password-file", "FILE", NULL, "The password alone, read at each connection", FLAG_VARIABLE},
    {"database-sslmode", "MODE", NULL, "At least require, verify-ca or verify-full, whatever the URL says",
     FLAG_VARIABLE},
    {"database-timeout", "DURATION", "10s",
     "The wait for one statement; in verify and replay, 10m unless given", FLAG_VARIABLE},
    {0},
};

static const struct flag schema_flags[] = {
    {"schema", "NAME", DB_SCHEMA_DEFAULT, "The outbox's schema", FLAG_VARIABLE},
    {"database", "NAME", NULL, "The server's database, in place of the URL's", FLAG_VARIABLE},
    {0},
};

static const struct flag pattern_flags[] = {
    {"schema", "PATTERN", DB_SCHEMA_DEFAULT, "The outbox's schema; with *, all that match",
     FLAG_VARIABLE | FLAG_REPEATS},
    {"database", "PATTERN", NULL, "The server's databases that match, in place of the URL's",
     FLAG_VARIABLE | FLAG_REPEATS},
    {0},
};

static const struct flag nats_flags[] = {
    {"nats-url", "URLS", NULL, "Servers, with commas; else NATS_URL, then nats://127.0.0.1:4222",
     FLAG_VARIABLE},
    {"nats-url-file", "FILE", NULL, "The same from a file, read at each connection", FLAG_VARIABLE},
    {"nats-user", "NAME", NULL, "The NATS user", FLAG_VARIABLE},
    {"nats-password", "SECRET", NULL, "Its password", FLAG_VARIABLE},
    {"nats-password-file", "FILE", NULL, "The same from a file, read at each connection", FLAG_VARIABLE},
    {"nats-token", "SECRET", NULL, "A NATS token", FLAG_VARIABLE},
    {"nats-token-file", "FILE", NULL, "The same from a file, read at each connection", FLAG_VARIABLE},
    {"nats-nkey-file", "FILE", NULL, "A user's NKey seed", FLAG_VARIABLE},
    {"nats-creds-file", "FILE", NULL, "A credentials file, with JWT and seed", FLAG_VARIABLE},
    {"nats-tls-ca", "FILE", NULL, "Certificates to trust beside the system's; turns TLS on", FLAG_VARIABLE},
    {"nats-tls-cert", "FILE", NULL, "A client certificate; turns TLS on", FLAG_VARIABLE},
    {"nats-tls-key", "FILE", NULL, "Its private key", FLAG_VARIABLE},
    {"nats-domain", "NAME", NULL, "The JetStream domain", FLAG_VARIABLE},
    {"nats-api-prefix", "PREFIX", NULL,
     "Stands for $JS.API, where JetStream is imported from another account", FLAG_VARIABLE},
    {"nats-inbox-prefix", "SUBJECT", "_INBOX", "Where replies are sent", FLAG_VARIABLE},
    {0},
};

static const struct flag common_flags[] = {
    {"log-level", "LEVEL", "info", "debug, info, warn or error", FLAG_VARIABLE},
    {"log-format", "FORMAT", "auto", "text, json, or auto: text on a terminal", FLAG_VARIABLE},
    {"help", NULL, NULL, "Show this help", 0},
    {0},
};

void command_list_flags(const struct command *command, const struct flag *flags[COMMAND_FLAGS_MAX])
{
    const struct flag *const groups[] = {
        command->flags,
        (command->uses & USES_JSON) != 0 ? output_flags : NULL,
        (command->uses & USES_DATABASE) != 0 ? database_flags : NULL,
        (command->uses & USES_PATTERNS) != 0   ? pattern_flags
        : (command->uses & USES_DATABASE) != 0 ? schema_flags
                                               : NULL,
        (command->uses & USES_NATS) != 0 ? nats_flags : NULL,
        common_flags,
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (const struct flag *flag = groups[i]; flag != NULL && flag->name != NULL; flag++) {
            REQUIRE(count + 1 < COMMAND_FLAGS_MAX);
            flags[count++] = flag;
        }
    }
    flags[count] = NULL;
}

void flag_variable(const struct flag *flag, char name[FLAG_VARIABLE_SIZE])
{
    snprintf(name, FLAG_VARIABLE_SIZE, "OUTBOXD_%s", flag->name);
    for (char *c = name; *c != '\0'; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
}
