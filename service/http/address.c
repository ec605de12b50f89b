#include "address.h"

#include "outboxd/base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

bool http_parse_address(const char *text, struct http_address *address, struct error *error)
{
    const char *colon = strrchr(text, ':');
    const char *host = text;
    size_t length = colon != NULL ? (size_t)(colon - text) : 0;
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    if (bracketed) {
        host++;
        length -= 2;
    }
    int64_t port = 0;
    if (colon == NULL || !text_parse_number(colon + 1, &port) || port < 1 || port > 65535 ||
        length >= sizeof address->host ||
        strspn(host, bracketed ? NAME_CHARACTERS ":%" : NAME_CHARACTERS) < length)
        return error_set(
            error, ERROR_USAGE,
            "--listen must be HOST:PORT, [IPV6]:PORT, :PORT or off, with a port from 1 to 65535");
    if (length == 0) {
        host = "0.0.0.0";
        length = strlen(host);
    }
    snprintf(address->host, sizeof address->host, "%.*s", (int)length, host);
    address->port = (int)port;
    return true;
}

struct addrinfo *address_look_up(const struct http_address *address, struct error *error)
{
    char port[12];
    snprintf(port, sizeof port, "%d", address->port);
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(address->host, port, &wanted, &found);
    if (failure == 0)
        return found;
    error_set(error, ERROR_FAILED, "%s", gai_strerror(failure));
    return NULL;
}

bool address_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool address_is_local_host(const char *host)
{
    char name[64];
    struct in6_addr ignored;
    bool bracketed = *host == '[';
    host += bracketed;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, bracketed ? "]" : ":"), host);
    return strcasecmp(name, "localhost") == 0 ||
           inet_pton(bracketed ? AF_INET6 : AF_INET, name, &ignored) == 1;
}
