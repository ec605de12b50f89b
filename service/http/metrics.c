#include "outboxd/http/metrics.h"

#include "outboxd/base/json.h"
#include "outboxd/base/memory.h"
#include "outboxd/base/text.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A bound on the series of one metric, should someone reconcile thousands of tables. */
#define SERIES_MAX 256

static const int64_t delay_bounds_us[STATS_DELAY_BUCKETS - 1] = STATS_DELAY_BOUNDS_US;

struct scrape {
    const struct metrics_input *input;
    const struct metric *metric;
    struct buffer *out;
};

struct metric {
    const char *name;
    const char *type;
    const char *help;
    void (*write)(struct scrape *scrape);
    size_t offset; /* in struct stats */
    /* In outbox.status(): a part, the member of it (or of each of its elements), and their labels. */
    const char *part;
    const char *member;
    const char *labels[2];
};

void metrics_add_label_value(struct buffer *out, const char *text)
{
    buffer_add_text(out, "\"");
    for (size_t left = strlen(text); left > 0;) {
        size_t size = text_utf8_length(text, left);
        if (size == 0)
            buffer_add_text(out, "?");
        else if (*text == '\n' || *text == '"' || *text == '\\')
            buffer_printf(out, "\\%c", *text == '\n' ? 'n' : *text);
        else
            buffer_add(out, text, size);
        text += MAX_OF(size, 1);
        left -= MAX_OF(size, 1);
    }
    buffer_add_text(out, "\"");
}

static void add_label(struct buffer *out, int *count, const char *name, const char *value)
{
    buffer_add_text(out, (*count)++ == 0 ? "{" : ",");
    buffer_add_text(out, name);
    buffer_add_text(out, "=");
    metrics_add_label_value(out, value);
}

/* `labels` holds names and values in turn, up to a NULL name; it may be NULL. */
static void add_sample(struct scrape *scrape, const char *suffix, const char *const *labels, double value)
{
    struct buffer *out = scrape->out;
    const struct stats *stats = scrape->input->stats;
    int count = 0;
    buffer_add_text(out, scrape->metric->name);
    buffer_add_text(out, suffix);
    if (stats != NULL && stats->name.database != NULL)
        add_label(out, &count, "database", stats->name.database);
    if (stats != NULL && stats->name.schema != NULL)
        add_label(out, &count, "schema", stats->name.schema);
    for (size_t i = 0; labels != NULL && labels[i] != NULL; i += 2)
        add_label(out, &count, labels[i], labels[i + 1] != NULL ? labels[i + 1] : "");
    buffer_printf(out, "%s %.15g\n", count > 0 ? "}" : "", value);
}

static void add_plain(struct scrape *scrape, double value)
{
    add_sample(scrape, "", NULL, value);
}

static void add_labelled(struct scrape *scrape, const char *label, const char *text, double value)
{
    add_sample(scrape, "", (const char *[]){label, text, NULL}, value);
}

static const void *stats_field(const struct scrape *scrape)
{
    return (const char *)scrape->input->stats + scrape->metric->offset;
}

static void write_counter(struct scrape *scrape)
{
    add_plain(scrape, (double)*(const int64_t *)stats_field(scrape));
}

static void write_gauge(struct scrape *scrape)
{
    add_plain(scrape, *(const int *)stats_field(scrape));
}

static void write_epoch(struct scrape *scrape)
{
    if (scrape->input->stats->epoch > 0)
        add_plain(scrape, scrape->input->stats->epoch);
}

static void write_errors(struct scrape *scrape)
{
    static const char *const kinds[] = {
        [FAULT_DATABASE] = "database",
        [FAULT_NATS] = "nats",
        [FAULT_STREAM] = "stream",
        [FAULT_REJECTED] = "refused",
        [FAULT_UNAVAILABLE] = "unavailable",
        [FAULT_TIMEOUT] = "timeout",
        [FAULT_LEASE] = "lease",
        [FAULT_JOB] = "chore",
    };
    _Static_assert(COUNT_OF(kinds) == FAULT_KINDS, "every kind of fault needs a label");
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        add_labelled(scrape, "kind", kinds[kind], (double)scrape->input->stats->faults[kind]);
}

static void write_connections(struct scrape *scrape)
{
    add_labelled(scrape, "server", "database", scrape->input->stats->database_up);
    add_labelled(scrape, "server", "nats", scrape->input->stats->nats_up);
}

static void write_delay(struct scrape *scrape)
{
    const struct stats *stats = scrape->input->stats;
    int64_t count = 0;
    for (size_t i = 0; i < STATS_DELAY_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < COUNT_OF(delay_bounds_us))
            snprintf(bound, sizeof bound, "%g", (double)delay_bounds_us[i] / 1e6);
        count += stats->delay_buckets[i];
        add_sample(scrape, "_bucket", (const char *[]){"le", bound, NULL}, (double)count);
    }
    add_sample(scrape, "_sum", NULL, (double)stats->delay_sum_us / 1e6);
    add_sample(scrape, "_count", NULL, (double)count);
}

static void write_build(struct scrape *scrape)
{
    add_labelled(scrape, "version", OUTBOXD_VERSION, 1);
}

static void write_start_time(struct scrape *scrape)
{
    add_plain(scrape, (double)scrape->input->started_wall_us / 1e6);
}

static void write_cpu(struct scrape *scrape)
{
    struct timespec used;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        add_plain(scrape, (double)used.tv_sec + (double)used.tv_nsec / 1e9);
}

static void write_memory(struct scrape *scrape)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    if (file == NULL)
        return;
    const char *resident_pages = fgets(line, sizeof line, file) != NULL ? strchr(line, ' ') : NULL;
    if (resident_pages != NULL)
        add_plain(scrape, strtod(resident_pages, NULL) * (double)sysconf(_SC_PAGESIZE));
    fclose(file);
}

static void write_status_age(struct scrape *scrape)
{
    if (scrape->input->status != NULL)
        add_plain(scrape, (double)scrape->input->status_age_ms / 1e3);
}

/* NULL while the figures are missing or stale. */
static const cJSON *status_part(const struct scrape *scrape)
{
    const struct metrics_input *input = scrape->input;
    return input->status_age_ms <= METRICS_STALE_MS + input->grace_ms
               ? json_member(input->status, scrape->metric->part)
               : NULL;
}

static void add_member(struct scrape *scrape, const cJSON *object)
{
    const char *const *names = scrape->metric->labels;
    const char *labels[5] = {NULL};
    for (size_t i = 0; i < COUNT_OF(scrape->metric->labels) && names[i] != NULL; i++) {
        bool by_name = strcmp(names[i], "consumer") == 0 || strcmp(names[i], "capture") == 0 ||
                       strcmp(scrape->metric->part, "streams") == 0;
        labels[2 * i] = names[i];
        labels[2 * i + 1] = json_text(object, by_name ? "name" : names[i]);
    }
    const cJSON *value = json_member(object, scrape->metric->member);
    if (cJSON_IsNumber(value) || cJSON_IsBool(value))
        add_sample(scrape, "", labels, cJSON_IsNumber(value) ? value->valuedouble : cJSON_IsTrue(value));
}

static void write_member(struct scrape *scrape)
{
    const cJSON *part = status_part(scrape);
    if (!cJSON_IsArray(part)) {
        add_member(scrape, part);
        return;
    }
    int series = 0;
    for (const cJSON *each = part->child; each != NULL && series < SERIES_MAX; each = each->next, series++)
        add_member(scrape, each);
}

static void write_length(struct scrape *scrape)
{
    if (cJSON_IsArray(status_part(scrape)))
        add_plain(scrape, cJSON_GetArraySize(status_part(scrape)));
}

static void write_free_lanes(struct scrape *scrape)
{
    const cJSON *lanes = status_part(scrape);
    const cJSON *lane;
    int free_lanes = 0;
    cJSON_ArrayForEach (lane, lanes)
        free_lanes += json_text(lane, "holder") == NULL;
    if (lanes != NULL)
        add_plain(scrape, free_lanes);
}

static void write_stream_states(struct scrape *scrape)
{
    static const char *const states[] = {"ok", "mending", "halted"};
    const cJSON *streams = status_part(scrape);
    const cJSON *stream;
    cJSON_ArrayForEach (stream, streams) {
        const char *state = json_text(stream, "state");
        for (size_t i = 0; state != NULL && i < COUNT_OF(states); i++)
            add_sample(scrape, "",
                       (const char *[]){"stream", json_text(stream, "name"), "state", states[i], NULL},
                       strcmp(state, states[i]) == 0);
    }
}

static void write_holder(struct scrape *scrape)
{
    add_member(scrape, json_member(status_part(scrape), "holder"));
}

static void write_consumers(struct scrape *scrape)
{
    const cJSON *each;
    cJSON_ArrayForEach (each, json_member(status_part(scrape), "holds"))
        add_member(scrape, each);
}

static void write_unread(struct scrape *scrape)
{
    const cJSON *each;
    int unread = 0;
    cJSON_ArrayForEach (each, json_member(status_part(scrape), "holds"))
        unread += json_text(each, "problem") != NULL;
    if (status_part(scrape) != NULL)
        add_plain(scrape, unread);
}

#define CONSUMERS(member_name)                                                                               \
    .write = write_consumers, .part = "retention", .member = (member_name), .labels = {"stream", "consumer"}
#define COUNTER(field) .write = write_counter, .offset = offsetof(struct stats, field)
#define GAUGE(field) .write = write_gauge, .offset = offsetof(struct stats, field)
#define STATUS(part_name, member_name) .write = write_member, .part = (part_name), .member = (member_name)

static const struct metric metrics[] = {
    /* Of this process. */
    {"outboxd_events_sent_total", "counter",
     "Deliveries that the broker acknowledged, duplicates among them.", COUNTER(sent)},
    {"outboxd_duplicates_total", "counter",
     "Sends of a message that the broker already had, and did not store again.", COUNTER(duplicates)},
    {"outboxd_events_recovered_total", "counter",
     "Events found by reading the stream back, and so not sent again.", COUNTER(recovered)},
    {"outboxd_errors_total", "counter", "Errors, by kind.", .write = write_errors},
    {"outboxd_stream_losses_total", "counter",
     "Losses of acknowledged messages that this publisher noticed first.", COUNTER(stream_losses)},
    {"outboxd_epochs_started_total", "counter",
     "Times this publisher found that the database went back in time.", COUNTER(epochs_started)},
    {"outboxd_delivery_delay_seconds", "histogram",
     "Time from emit to the acknowledgement of a first delivery.", .write = write_delay},
    {"outboxd_connection_up", "gauge", "Whether the server is connected and usable.",
     .write = write_connections},
    {"outboxd_epoch", "gauge", "The outbox's epoch.", .write = write_epoch},
    {"outboxd_lanes_held", "gauge", "Lanes that this publisher holds.", GAUGE(lanes_held)},
    {"outboxd_events_in_flight", "gauge", "Events sent and not yet acknowledged.", GAUGE(in_flight)},
    {"outboxd_streams_down", "gauge", "Streams in use that cannot be sent to now, halted ones among them.",
     GAUGE(streams_down)},
    {"outboxd_streams_halted", "gauge",
     "Streams that lost more than resend_window, and wait for an operator.", GAUGE(streams_halted)},
    {"outboxd_in_doubt", "gauge",
     "1 while the database may be a copy, and nothing is sent until `outboxd confirm`.", GAUGE(in_doubt)},
    {"outboxd_build_info", "gauge", "Always 1; its label is the version.", .write = write_build},
    {"process_start_time_seconds", "gauge", "When the process started, since 1970.",
     .write = write_start_time},
    {"process_cpu_seconds_total", "counter", "User and system CPU time.", .write = write_cpu},
    {"process_resident_memory_bytes", "gauge", "Resident memory.", .write = write_memory},

    /* Of the whole outbox. */
    {"outboxd_status_age_seconds", "gauge",
     "Time since the figures of the whole outbox were read from the database.", .write = write_status_age},
    {"outboxd_backlog_events", "gauge", "Deliveries still to be made, parked events and resends among them.",
     STATUS("backlog", "events")},
    {"outboxd_backlog_estimated", "gauge", "Whether the backlog and its age come from a sample.",
     STATUS("backlog", "estimated")},
    {"outboxd_oldest_pending_age_seconds", "gauge", "Age of the oldest event that was never sent, or 0.",
     STATUS("backlog", "oldest_age_seconds")},
    {"outboxd_parked_events", "gauge", "Events that the broker refused, and that wait for an operator.",
     STATUS("parked", "count")},
    {"outboxd_waiting_aggregates", "gauge",
     "Aggregates whose next event failed for now, and is being retried.", STATUS("waiting", "count")},
    {"outboxd_publishers", "gauge", "Publishers with a live lease.", .write = write_length,
     .part = "publishers"},
    {"outboxd_lanes", "gauge", "Lanes of the outbox.", .write = write_length, .part = "lanes"},
    {"outboxd_lanes_free", "gauge", "Lanes that no live publisher holds.", .write = write_free_lanes,
     .part = "lanes"},
    {"outboxd_stream_state", "gauge", "1 for the state that the stream is in.", .write = write_stream_states,
     .part = "streams"},
    {"outboxd_stream_recorded_losses", "gauge", "Losses of the stream that the database has on record.",
     STATUS("streams", "losses"), .labels = {"stream"}},
    {"outboxd_verify_ok", "gauge", "Whether the last verify found the streams right.",
     STATUS("verify", "ok")},
    {"outboxd_verify_findings", "gauge", "Findings of the last verify.", STATUS("verify", "findings")},
    {"outboxd_verify_unchecked", "gauge", "What the last verify could not check.",
     STATUS("verify", "unchecked")},
    {"outboxd_verify_age_seconds", "gauge", "Time since the last verify ended.",
     STATUS("verify", "age_seconds")},
    {"outboxd_erasure_unfinished", "gauge", "Erasures that may have left copies.",
     STATUS("erasure", "unfinished")},
    {"outboxd_erasure_redacted_copies", "gauge", "Redacted events whose content may still be in a stream.",
     STATUS("erasure", "redacted_copies")},
    {"outboxd_replays_unfinished", "gauge", "Replays that have not finished.", .write = write_length,
     .part = "replays"},
    {"outboxd_reconcile_ok", "gauge", "Whether the last reconcile found the two tables equal.",
     STATUS("reconcile", "ok"), .labels = {"table", "target"}},
    {"outboxd_reconcile_differences", "gauge", "Rows that differed in the last reconcile.",
     STATUS("reconcile", "differences"), .labels = {"table", "target"}},
    {"outboxd_reconcile_age_seconds", "gauge", "Time since the last reconcile ended.",
     STATUS("reconcile", "age_seconds"), .labels = {"table", "target"}},
    {"outboxd_mirror_lag_seconds", "gauge", "How far the copy is behind its stream.",
     STATUS("mirrors", "lag_seconds"), .labels = {"table", "target"}},
    {"outboxd_mirror_ok", "gauge", "Whether the copy's mirror runs, and knows of nothing wrong with it.",
     STATUS("mirrors", "ok"), .labels = {"table", "target"}},
    {"outboxd_tracking_problems", "gauge", "Faults of tracked tables, such as a disabled trigger.",
     .write = write_length, .part = "tracking_problems"},
    {"outboxd_capture_retained_bytes", "gauge", "The source's log that a capture's slot holds back.",
     STATUS("capture", "retained_bytes"), .labels = {"capture"}},
    {"outboxd_capture_silent_seconds", "gauge", "Time since a reader of the capture last reported.",
     STATUS("capture", "silent_seconds"), .labels = {"capture"}},
    {"outboxd_capture_stopped", "gauge", "Whether a capture has stopped at a gap.",
     STATUS("capture", "stopped"), .labels = {"capture"}},
    {"outboxd_capture_untraced_tables", "gauge", "Captured tables with changes that the log did not show.",
     STATUS("capture", "untraced_tables"), .labels = {"capture"}},
    {"outboxd_retention_holder_age_seconds", "gauge",
     "How far back the oldest hold or consumer keeps events.", .write = write_holder, .part = "retention",
     .member = "age_seconds", .labels = {"kind", "name"}},
    {"outboxd_retention_max_seconds", "gauge", "The setting retention_max, unless it is forever.",
     STATUS("retention", "retention_max_seconds")},
    {"outboxd_retention_capped", "gauge", "Whether retention_max is overriding a hold or consumer.",
     STATUS("retention", "capped")},
    {"outboxd_consumer_lag_messages", "gauge",
     "Messages in the stream that the consumer has not acknowledged.", CONSUMERS("lag_messages")},
    {"outboxd_consumer_lag_seconds", "gauge",
     "Time since the first event that the consumer needs was sent, or 0.", CONSUMERS("lag_seconds")},
    {"outboxd_consumer_missed", "gauge", "Whether events left the stream before the consumer read them.",
     CONSUMERS("missed")},
    {"outboxd_consumers_unknown", "gauge", "Consumers, or lists of them, that could not be read.",
     .write = write_unread, .part = "retention"},
};

static bool is_of_any_process(const struct metric *metric)
{
    return metric->write == write_build || text_starts_with(metric->name, "process_");
}

static void add_heading(const struct metric *metric, struct buffer *out)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                  metric->type);
}

/* Without `outboxes`, their metrics are left out whole. */
static void print(const struct metrics_input *outboxes, size_t count, int64_t started_wall_us,
                  struct buffer *out)
{
    const struct metrics_input process = {.started_wall_us = started_wall_us};
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        if (is_of_any_process(metric)) {
            add_heading(metric, out);
            metric->write(&(struct scrape){&process, metric, out});
        } else if (outboxes != NULL) {
            add_heading(metric, out);
            for (size_t i = 0; i < count; i++)
                metric->write(&(struct scrape){&outboxes[i], metric, out});
        }
    }
}

void metrics_print_process(int64_t started_wall_us, struct buffer *out)
{
    print(NULL, 0, started_wall_us, out);
}

void metrics_print(const struct metrics_input *input, struct buffer *out)
{
    print(input, 1, input->started_wall_us, out);
}

void metrics_print_many(const struct metrics_input *outboxes, size_t count, int64_t started_wall_us,
                        struct buffer *out)
{
    static const struct metric served = {
        .name = "outboxd_outboxes", .type = "gauge", .help = "Outboxes that match the patterns."};
    print(outboxes, count, started_wall_us, out);
    add_heading(&served, out);
    buffer_printf(out, "%s %zu\n", served.name, count);
}

int64_t metrics_quantile_us(const int64_t buckets[STATS_DELAY_BUCKETS], double share)
{
    int64_t total = 0;
    for (size_t i = 0; i < STATS_DELAY_BUCKETS; i++)
        total += buckets[i];
    if (total == 0)
        return -1;
    double rank = share * (double)total;
    int64_t lower_us = 0;
    for (size_t i = 0; i < COUNT_OF(delay_bounds_us); i++) {
        if (buckets[i] > 0 && rank <= (double)buckets[i])
            return lower_us + (int64_t)((double)(delay_bounds_us[i] - lower_us) * rank / (double)buckets[i]);
        rank -= (double)buckets[i];
        lower_us = delay_bounds_us[i];
    }
    return lower_us;
}
