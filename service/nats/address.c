/* The list of server URLs. It is read here, not by nats.c, whose errors show the URL with its
 * password, and which neither decodes that nor turns TLS on for tls://. */
#include "outboxd/base/text.h"
#include "outboxd/nats/broker.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

static size_t scheme_length(const char *text)
{
    size_t letters = 0;
    while (isalpha((unsigned char)text[letters]))
        letters++;
    return text_starts_with(text + letters, "://") ? letters + 3 : 0;
}

/* A comma ends an entry, unless it is in a password: after a colon, with the entry's @ still to come. */
static const char *find_end(const char *entry)
{
    const char *body = entry + scheme_length(entry);
    const char *comma = strchrnul(body, ',');
    const char *at = strchr(body, '@');
    if (at == NULL || at < comma || memchr(body, ':', (size_t)(comma - body)) == NULL)
        return comma;
    for (const char *next = comma; next < at; next = strchrnul(next + 1, ',')) {
        if (scheme_length(next + 1 + strspn(next + 1, " ")) > 0)
            return next;
    }
    return strchrnul(at, ',');
}

static const char *parse_host(const char *text, const char *end, struct broker_address *address)
{
    bool bracketed = text < end && *text == '[';
    const char *host = text + bracketed;
    const char *after = host;
    while (after < end &&
           (isalnum((unsigned char)*after) || strchr(bracketed ? ":.%" : "._-", *after) != NULL))
        after++;
    if (after == host || (size_t)(after - host) >= sizeof address->host)
        return "has no host name";
    memcpy(address->host, host, (size_t)(after - host));
    if (bracketed && (after == end || *after++ != ']'))
        return "has an IPv6 address without its closing ]";
    if (after == end)
        return NULL;
    if (*after++ != ':')
        return "must be host or host:port, with nothing after it";
    char digits[8] = "";
    int64_t port = 0;
    if ((size_t)(end - after) < sizeof digits)
        memcpy(digits, after, (size_t)(end - after));
    if (!text_parse_number(digits, &port) || port < 1 || port > 65535)
        return "has a port that is not a number from 1 to 65535";
    address->port = (int)port;
    return NULL;
}

static const char *parse_entry(const char *text, const char *end, struct broker_address *address)
{
    size_t scheme = scheme_length(text);
    address->tls = strncasecmp(text, "tls://", 6) == 0;
    if (scheme > 0 && !address->tls && strncasecmp(text, "nats://", 7) != 0)
        return "must start with nats:// or tls://";
    if (*text == '"' || *text == '\'')
        return "starts with a quotation mark; leave the quotes out";
    text += scheme;
    while (end > text && (isspace((unsigned char)end[-1]) || end[-1] == '/'))
        end--;
    const char *at = end > text ? memrchr(text, '@', (size_t)(end - text)) : NULL;
    if (at != NULL) {
        const char *colon = memchr(text, ':', (size_t)(at - text));
        text_add_decoded(&address->user, text, (size_t)((colon != NULL ? colon : at) - text));
        address->has_password = colon != NULL;
        if (colon != NULL)
            text_add_decoded(&address->password, colon + 1, (size_t)(at - colon - 1));
        text = at + 1;
    }
    return parse_host(text, end, address);
}

/* Whether the last address may be the rest of an earlier one's password. That has then given part
 * of itself as a host name, which must be neither looked up nor logged. */
static bool may_be_password(const struct broker_address *addresses, size_t count)
{
    const struct buffer *user = &addresses[count - 1].user;
    for (size_t i = 0; i + 1 < count; i++) {
        if (addresses[i].has_password && strcmp(buffer_text(&addresses[i].user), buffer_text(user)) != 0)
            return true;
    }
    return false;
}

size_t broker_parse_urls(const char *list, struct broker_address addresses[BROKER_ADDRESSES_MAX],
                         struct error *error)
{
    size_t count = 0;
    const char *problem = NULL;
    while (problem == NULL && *(list += strspn(list, ", \t\r\n")) != '\0') {
        if (count == BROKER_ADDRESSES_MAX) {
            problem = "is the last that is allowed";
            break;
        }
        const char *end = find_end(list);
        addresses[count] = (struct broker_address){.port = 4222};
        problem = parse_entry(list, end, &addresses[count++]);
        if (problem == NULL && scheme_length(list) == 0 && memchr(list, '@', (size_t)(end - list)) != NULL &&
            may_be_password(addresses, count))
            problem =
                "may be part of a password: write a comma there as %2C, or start each address with nats://";
        list = end;
    }
    if (problem == NULL && count > 0)
        return count;
    if (problem == NULL)
        error_set(error, ERROR_USAGE, "--nats-url has no address");
    else
        error_set(error, ERROR_USAGE, "--nats-url: address %zu %s", count, problem);
    while (count > 0)
        broker_address_free(&addresses[--count]);
    return 0;
}

void broker_address_free(struct broker_address *address)
{
    secret_forget(&address->user);
    secret_forget(&address->password);
}
