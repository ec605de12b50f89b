#include "tools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void fail(const char *what)
{
    fprintf(stderr, "benchmark: %s\n", what);
    exit(1);
}

void need_nats(natsStatus status)
{
    if (status != NATS_OK)
        fail(nats_GetLastError(NULL));
}

PGresult *need_result(PGconn *database, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    need(status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK, PQerrorMessage(database));
    return result;
}

PGconn *connect_database(const char *url)
{
    PGconn *database = PQconnectdb(url);
    need(PQstatus(database) == CONNECTION_OK, PQerrorMessage(database));
    return database;
}

natsConnection *connect_nats(const char *url)
{
    natsConnection *connection = NULL;
    need_nats(natsConnection_ConnectTo(&connection, url));
    return connection;
}

long to_number(const char *text)
{
    return strtol(text, NULL, 10);
}

int64_t wall_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name, *usage;
        int count;
        int (*run)(char **arguments);
    } tools[] = {
        {"ceiling", "NATS_URL EVENTS AGGREGATES PAYLOAD_BYTES", 4, run_ceiling},
        {"serial", "NATS_URL EVENTS PAYLOAD_BYTES", 3, run_serial},
        {"plain", "NATS_URL DATABASE_URL", 2, run_plain},
        {"check", "NATS_URL EVENTS AGGREGATES", 3, run_check},
        {"latency", "NATS_URL DATABASE_URL STREAM EVENTS PER_SECOND", 5, run_latency},
    };
    for (size_t i = 0; i < sizeof tools / sizeof tools[0]; i++) {
        if (argc == tools[i].count + 2 && strcmp(argv[1], tools[i].name) == 0)
            return tools[i].run(argv + 2);
    }
    for (size_t i = 0; i < sizeof tools / sizeof tools[0]; i++)
        fprintf(stderr, "usage: %s %s %s\n", argv[0], tools[i].name, tools[i].usage);
    return 2;
}
