/* libFuzzer's entry for the parsers and encoders. The first byte picks one; each check is a property
 * that must hold for any input. */
#include "../../service/tables/types.h"
#include "outboxd/base/clock.h"
#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/format/json_syntax.h"
#include "outboxd/format/slice.h"
#include "outboxd/format/topology.h"
#include "outboxd/nats/reader.h"
#include "outboxd/nats/sender.h"
#include "outboxd/pg/db.h"

#include <nats/nats.h>
#include <stdlib.h>
#include <strings.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_decodes_to(const struct buffer *encoded, size_t from, const char *text)
{
    struct buffer decoded = {0};
    text_add_decoded(&decoded, buffer_text(encoded) + from, encoded->length - from);
    REQUIRE(strcmp(buffer_text(&decoded), text) == 0);
    buffer_free(&decoded);
}

static void header_value(const char *text)
{
    struct buffer out = {0};
    message_add_header_value(&out, text);
    for (size_t i = 0; i < out.length; i++)
        REQUIRE(out.data[i] > ' ' && out.data[i] <= '~' && out.data[i] != '"');
    REQUIRE(strcasestr(buffer_text(&out), "nats-") == NULL);
    check_decodes_to(&out, 0, text);
    buffer_free(&out);
}

static const char *same_value(const void *message, const char *name)
{
    (void)name;
    return message;
}

static void subject(const char *text)
{
    struct buffer out = {0};
    struct buffer filter = {0};
    message_add_subject(&out, "o.{aggregate_id}", &(struct envelope){.aggregate_id = text});
    REQUIRE(strpbrk(out.data + 2, ".*> \t\r\n$") == NULL);
    check_decodes_to(&out, 2, text);
    buffer_clear(&out);
    message_add_subject(&out, "o.{aggregate_type}.{event_type}",
                        &(struct envelope){.aggregate_type = text, .event_type = "a.b"});
    message_add_filter(&filter, "o.{aggregate_type}.{event_type}", text);
    REQUIRE(message_filter_covers(filter.data, out.data) && message_filter_covers("o.*.a.b", out.data));
    REQUIRE(message_filter_covers(text, text) || *text == '\0');

    /* Whatever a stored message's subject is, the header values read from it make single parts. */
    static const char pattern[] = "o.{header.a}.{event_type}.{header.b}";
    struct buffer headers = {0};
    struct envelope names = {.event_type = "a.b"};
    message_add_subject_headers(&headers, pattern, &names, text, same_value, text);
    names.headers = headers.data;
    buffer_clear(&out);
    message_add_subject(&out, pattern, &names);
    REQUIRE(message_filter_covers("o.*.a.b.*", out.data) && strpbrk(out.data, "*> \t\r\n$") == NULL);
    buffer_free(&headers);
    buffer_free(&out);
    buffer_free(&filter);
}

/* Whatever the application's headers hold, the block has no blank line or bare line end. */
static void header_block(const char *text)
{
    static const uint8_t id[UUID_BYTES];
    struct buffer scratch = {0};
    const struct envelope envelope = {.event_id = id,
                                      .epoch = 7,
                                      .aggregate_type = text,
                                      .aggregate_id = text,
                                      .event_type = text,
                                      .headers = text,
                                      .source_header = "s"};
    struct outgoing *message = outgoing_encode(&scratch, "o.{event_type}", &envelope, text, strlen(text));
    for (const char *c = message->headers; *c != '\0'; c++)
        REQUIRE((*c == '\r') == (c[1] == '\n') && (*c != '\n' || c[1] != '\r'));
    REQUIRE(strcmp(message->last_value, "7") == 0 && memcmp(message->payload, text, strlen(text)) == 0);
    outgoing_release(message);
    buffer_free(&scratch);
}

/* The short cut agrees with cJSON, and nothing counts as stored without a sequence. */
static void reply(const char *text)
{
    struct reply parsed;
    reply_parse(text, strlen(text), &parsed);
    cJSON *json = cJSON_Parse(text);
    const char *stream = json_text(json, "stream");
    if (parsed.kind == REPLY_STORED)
        REQUIRE(parsed.stream_seq > 0 && parsed.stream_seq == json_int(json, "seq") && stream != NULL &&
                parsed.stream_hash == reply_hash(stream, strlen(stream)) &&
                json_member(json, "error") == NULL);
    else
        REQUIRE(parsed.reason != NULL);
    cJSON_Delete(json);
    free(parsed.reason);
}

static void fetched(const char *text)
{
    /* A connection would have started nats.c, which frees messages on a thread of its own. */
    static bool started;
    started = started || nats_Open(-1) == NATS_OK;
    cJSON *answer = cJSON_Parse(text);
    struct stored_message message;
    if (reader_parse_fetched(answer, strlen(text) % 2 == 0, &message)) {
        struct buffer scratch = {0};
        size_t length;
        const char *lines = reader_header_lines(&message, &scratch, &length);
        REQUIRE(message.stream_seq > 0 && message.length <= strlen(text) && strlen(lines) == length);
        buffer_free(&scratch);
        reader_free_fetched(&message);
    }
    cJSON_Delete(answer);
}

static void nats_urls(const char *text)
{
    struct broker_address addresses[BROKER_ADDRESSES_MAX];
    struct error error;
    for (size_t count = broker_parse_urls(text, addresses, &error); count > 0; count--) {
        struct broker_address *address = &addresses[count - 1];
        REQUIRE(address->host[0] != '\0' && strpbrk(address->host, "@/, ") == NULL);
        REQUIRE(address->port >= 1 && address->port <= 65535);
        broker_address_free(address);
    }
}

/* Any password that is typed raw comes out as one that libpq decodes to the same. */
static void database_url(const char *text)
{
    struct buffer typed = {0};
    struct buffer url = {0};
    db_normalize_url(text, &url);
    buffer_clear(&url);
    buffer_printf(&typed, "postgres://u:%s@h/d?sslmode=require", text);
    db_normalize_url(typed.data, &url);
    if (strpbrk(text, "%=") == NULL) {
        REQUIRE(text_starts_with(url.data, "postgresql://u:") &&
                strcmp(strchr(url.data, '@'), "@h/d?sslmode=require") == 0);
        url.length = strcspn(url.data, "@");
        check_decodes_to(&url, strlen("postgresql://u:"), text);
    }
    buffer_free(&typed);
    buffer_free(&url);
}

/* Whatever passes for JSON can be walked as that, and stays JSON inside an array. */
static void json_syntax(const char *text)
{
    struct buffer array = {0};
    buffer_printf(&array, "[%s]", text);
    struct slice inside, item;
    if (json_syntax_is_valid(text, strlen(text))) {
        REQUIRE(json_syntax_is_valid(array.data, array.length));
        REQUIRE(slice_enter((struct slice){array.data, array.data + array.length}, '[', &inside) &&
                slice_next(&inside, NULL, &item) == SLICE_ITEM &&
                slice_next(&inside, NULL, &item) == SLICE_END);
    }
    buffer_free(&array);
}

/* No message shows the password, whatever the parameters. */
static void url_parameters(const char *text)
{
    struct buffer url = {0};
    struct error error = {0};
    buffer_printf(&url, "postgres://u:hunter2@h/d?%s", text);
    if (!db_check_config(&(struct db_config){.url = {.flag = "database-url", .value = url.data}}, &error))
        REQUIRE(strstr(error.text, "hunter2") == NULL || strstr(text, "hunter2") != NULL);
    buffer_free(&url);
}

static void times(const char *text)
{
    int64_t value;
    int64_t again;
    char time[CLOCK_TIME_SIZE];
    if (clock_parse_time(text, &value)) {
        clock_format_time(value, time);
        REQUIRE(strncmp(time, text, 19) == 0 && clock_parse_time(time, &again) && again == value);
    }
    if (clock_parse_duration(text, &value) && value < (int64_t)1e15)
        REQUIRE(clock_parse_duration(clock_format_duration(value, time), &again) &&
                llabs(again - value) <= value / 100 + 1);
}

static void identifiers(const char *text)
{
    uint8_t id[UUID_BYTES];
    char shown[UUID_TEXT_SIZE];
    char key[BROKER_NKEY_SIZE];
    int generation;
    int64_t number;
    struct stored_message message;
    if (message_parse_id(text, id, &generation)) {
        text_format_uuid(id, shown);
        REQUIRE(strncasecmp(shown, text, sizeof shown - 1) == 0 && generation >= 0);
    }
    if (text_parse_number(text, &number))
        REQUIRE(number == strtoll(text, NULL, 10));
    if (reader_parse_reply(text, &message, &number))
        REQUIRE(message.stream_seq >= 0 && number >= 0 && message.pending >= 0);
    if (broker_public_nkey(text, key))
        REQUIRE(key[0] == 'U' && strlen(key) == BROKER_NKEY_SIZE - 1);
}

static void printable(const char *text)
{
    struct buffer out = {0};
    text_add_printable(&out, text);
    REQUIRE(text_is_utf8(buffer_text(&out), out.length));
    for (size_t i = 0; i < out.length; i++)
        REQUIRE((unsigned char)out.data[i] >= ' ' && out.data[i] != 0x7f);
    REQUIRE(text_distance(text, text) == (strlen(text) < 64 ? 0 : SIZE_MAX));
    buffer_free(&out);
}

static void topology(const char *text)
{
    struct error error;
    struct topology *parsed = topology_parse(cJSON_Parse(text), &error);
    if (parsed != NULL)
        REQUIRE(topology_route(parsed, "order")->stream->in_use && parsed->lanes <= TOPOLOGY_LANES_MAX);
    topology_free(parsed);
}

/* Two types, with | between them. The widest of two akin ones holds both, and is no text of theirs. */
static void column_types(const char *text)
{
    struct buffer first = {0};
    buffer_add(&first, text, strcspn(text, "|"));
    const struct type a = type_parse(first.data),
                      b = type_parse(text + first.length + (text[first.length] != '\0'));
    REQUIRE(type_holds(&a, &a) && type_is_akin(&a, &b) == type_is_akin(&b, &a));
    REQUIRE(!type_holds(&a, &b) || !type_may_round(&a, &b));
    if (type_is_akin(&a, &b) && strcmp(a.base, b.base) != 0) {
        struct type widest = type_parse(type_widest(&a, &b));
        widest.array = a.array;
        REQUIRE(type_cast_name(&widest) != NULL && type_holds(&widest, &a) && type_holds(&widest, &b));
    }
    buffer_free(&first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const targets[])(const char *) = {
        header_value, subject,   header_block, reply,   nats_urls,   database_url,   times,
        identifiers,  printable, topology,     fetched, json_syntax, url_parameters, column_types};
    struct buffer text = {0};
    if (size == 0)
        return 0;
    buffer_add(&text, data + 1, size - 1);
    targets[(uint8_t)(data[0] - '0') % COUNT_OF(targets)](text.data);
    buffer_free(&text);
    return 0;
}
