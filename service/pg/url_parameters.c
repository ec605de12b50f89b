#include "url_parameters.h"

#include "outboxd/base/memory.h"
#include "outboxd/base/secret.h"
#include "outboxd/base/text.h"

#include <ctype.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
enum {
    NAME_SIZE = 64
};

/* Names are compared in lower case, and without _ and -. These set up the application's pool, statements or
 * session, and change neither where a connection goes nor how safe it is. */
static const char ignored[] =
    /* Prisma and Supabase */
    " pgbouncer connectionlimit sockettimeout statementcachesize maxconnectionlifetime "
    "maxidleconnectionlifetime"
    " supa workaround"
    /* Rails, Django, SQLAlchemy and Doctrine */
    " timeout encoding preparedstatements advisorylocks checkouttimeout reapingfrequency idletimeout "
    "statementlimit"
    " minmessages maxconnections reconnect connmaxage connhealthchecks atomicrequests "
    "disableserversidecursors"
    " preparedstatementcachesize serverversion charset"
    /* JDBC */
    " preparethreshold rewritebatchedinserts stringtype logintimeout tcpkeepalive binarytransfer "
    "preferquerymode"
    " preparedstatementcachequeries preparedstatementcachesizemib defaultrowfetchsize autosave loggerlevel"
    " escapesyntaxcallmode targetservertype loadbalancehosts assumeminserverversion useunicode "
    "characterencoding"
    /* pgx, sqlx and golang-migrate */
    " statementcachemode statementcachecapacity descriptioncachecapacity defaultqueryexecmode "
    "prefersimpleprotocol"
    " binaryparameters timezone xmigrationstable xmultistatement"
    /* Node.js */
    " uselibpqcompat statementtimeout querytimeout locktimeout idleintransactionsessiontimeout max prepare"
    /* libpq 17, where it only saves a round trip */
    " sslnegotiation ";
static const char search_paths[] = " schema currentschema searchpath schemasearchpath ";
static const char *const other_names[][2] = {
    {"username", "user"}, {"database", "dbname"}, {"sslca", "sslrootcert"}, {"appname", "application_name"}};

/* What other drivers' TLS parameters come to; an empty sslmode leaves libpq's own. */
static const struct {
    const char *name, *value, *sslmode;
} tls_words[] = {
    {"ssl", "true", "require"},
    {"ssl", "1", "require"},
    {"ssl", "no-verify", "require"},
    {"ssl", "false", "disable"},
    {"ssl", "0", "disable"},
    {"sslmode", "no-verify", "require"},
    {"sslaccept", "strict", "verify-full"},
    {"sslaccept", "accept_invalid_certs", ""},
    {"sslfactory", "org.postgresql.ssl.NonValidatingFactory", ""},
};

/* Whether the first colon is followed by something that cannot be a port. */
static bool starts_with_login(const char *text)
{
    const char *colon = text + strcspn(text, ":/?[");
    if (*colon != ':')
        return false;
    size_t digits = strspn(colon + 1, "0123456789");
    return digits == 0 || strchr(",/?", colon[1 + digits]) == NULL;
}

/* At a ? before "word=". A ? in a password is seldom followed by that. */
const char *url_find_query(const char *text)
{
    const char *from = starts_with_login(text) && strchr(text, '@') != NULL ? strchr(text, '@') : text;
    for (const char *mark = strchr(from, '?'); mark != NULL; mark = strchr(mark + 1, '?')) {
        size_t word = strspn(mark + 1, NAME_CHARACTERS);
        if (word > 0 && mark[1 + word] == '=')
            return mark;
    }
    return text + strlen(text);
}

static void simplify(const char *name, char simple[NAME_SIZE])
{
    size_t length = 0;
    for (; *name != '\0' && length + 1 < NAME_SIZE; name++) {
        if (*name != '_' && *name != '-')
            simple[length++] = (char)tolower((unsigned char)*name);
    }
    simple[length] = '\0';
}

static bool is_listed(const char *list, const char *name)
{
    char word[NAME_SIZE + 2];
    snprintf(word, sizeof word, " %s ", name);
    return strchr(name, ' ') == NULL && strstr(list, word) != NULL;
}

static const char *find_keyword(const PQconninfoOption *known, const char *name)
{
    char simple[NAME_SIZE];
    for (; known->keyword != NULL; known++) {
        simplify(known->keyword, simple);
        if (strcmp(simple, name) == 0)
            return known->keyword;
    }
    for (size_t i = 0; i < COUNT_OF(other_names); i++) {
        if (strcmp(other_names[i][0], name) == 0)
            return other_names[i][1];
    }
    return strcmp(name, "requiressl") == 0 ? "requiressl" : NULL;
}

struct translation {
    const char *flag;
    const PQconninfoOption *known;
    struct buffer out;
    /* `sslaccept` outranks `sslmode`, which outranks `ssl`, whatever their order. */
    const char *from_sslaccept, *from_sslmode, *from_ssl;
};

static bool take_tls(struct translation *translation, const char *name, const char *value)
{
    const char **choice = strcmp(name, "ssl") == 0       ? &translation->from_ssl
                          : strcmp(name, "sslmode") == 0 ? &translation->from_sslmode
                                                         : NULL;
    for (size_t i = 0; i < COUNT_OF(tls_words); i++) {
        if (strcmp(tls_words[i].name, name) != 0 || strcasecmp(tls_words[i].value, value) != 0)
            continue;
        if (*tls_words[i].sslmode != '\0')
            *(choice != NULL ? choice : &translation->from_sslaccept) = tls_words[i].sslmode;
        return true;
    }
    if (choice != NULL)
        *choice = value;
    return choice != NULL;
}

static bool translate(struct translation *translation, char *parameter, struct error *error)
{
    char *value = strchr(parameter, '=');
    if (value == NULL)
        return error_set(error, ERROR_USAGE, "--%s has a parameter without =; in a value, write & as %%26",
                         translation->flag);
    *value++ = '\0';
    char name[NAME_SIZE];
    simplify(parameter, name);
    if (take_tls(translation, name, value))
        return true;
    const char *keyword = find_keyword(translation->known, name);
    if (keyword != NULL) {
        buffer_printf(&translation->out, "%s=%s&", keyword, value);
        return true;
    }
    /* The outbox's own database is never searched for a table, but the others are. */
    if (is_listed(search_paths, name))
        return strcmp(translation->flag, "database-url") == 0 || strcmp(value, "public") == 0 ||
               error_set(
                   error, ERROR_USAGE,
                   "--%s has the parameter %s, which outboxd does not follow. Leave it out, and give tables "
                   "as SCHEMA.TABLE",
                   translation->flag, parameter);
    if (is_listed(ignored, name) || text_starts_with(name, "pool"))
        return true;
    if (strcmp(name, "sslidentity") == 0)
        return error_set(
            error, ERROR_USAGE,
            "--%s has Prisma's sslidentity, and libpq cannot read PKCS #12. Give a URL with PEM files "
            "in sslcert and sslkey, and the authority in sslrootcert",
            translation->flag);
    return error_set(
        error, ERROR_USAGE,
        "--%s has the parameter \"%.60s\", which libpq %d does not know and outboxd cannot safely "
        "ignore. Give outboxd a URL without it",
        translation->flag, parameter, PQlibVersion() / 10000);
}

bool url_translate_parameters(struct buffer *url, const char *flag, struct error *error)
{
    char *query = text_starts_with(buffer_text(url), "postgresql://") ? strchr(url->data, '?') : NULL;
    if (query == NULL)
        return true;
    PQconninfoOption *known = PQconninfoParse("", NULL);
    REQUIRE(known != NULL);
    struct translation translation = {.flag = flag, .known = known};
    buffer_reserve(&translation.out, url->length + NAME_SIZE);
    buffer_add(&translation.out, url->data, (size_t)(++query - url->data));
    bool translated = true;
    for (char *parameter; translated && (parameter = strsep(&query, "&")) != NULL;)
        translated = *parameter == '\0' || translate(&translation, parameter, error);
    const char *sslmode = translation.from_sslaccept != NULL ? translation.from_sslaccept
                          : translation.from_sslmode != NULL ? translation.from_sslmode
                                                             : translation.from_ssl;
    if (sslmode != NULL)
        buffer_printf(&translation.out, "sslmode=%s", sslmode);
    PQconninfoFree(known);
    secret_forget(url);
    *url = translation.out;
    return translated;
}
