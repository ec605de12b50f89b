#include "tls.h"

#include <libpq-fe.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

enum strength {
    UNENFORCED,
    ENCRYPTED,
    AUTHORITY_CHECKED,
    NAME_CHECKED
};
enum {
    LIBPQ_WITH_SYSTEM_ROOTS = 160000
};

static const char *const modes[] = {NULL, "require", "verify-ca", "verify-full"};

static enum strength strength_of(const char *mode)
{
    enum strength strength = NAME_CHECKED;
    while (strength > UNENFORCED && (mode == NULL || strcmp(mode, modes[strength]) != 0))
        strength--;
    return strength;
}

static const char *parameter(const PQconninfoOption *options, const char *keyword, const char *variable)
{
    for (; options != NULL && options->keyword != NULL; options++)
        if (strcmp(options->keyword, keyword) == 0 && options->val != NULL)
            return options->val;
    return variable != NULL ? getenv(variable) : NULL;
}

bool tls_choose(const char *url, const char *least_mode, struct tls_choice *choice, struct error *error)
{
    enum strength least = strength_of(least_mode);
    if (least_mode != NULL && least == UNENFORCED)
        return error_set(error, ERROR_USAGE, "--database-sslmode must be require, verify-ca or verify-full");

    PQconninfoOption *options = PQconninfoParse(url, NULL);
    const char *mode = parameter(options, "sslmode", "PGSSLMODE");
    const char *root = parameter(options, "sslrootcert", "PGSSLROOTCERT");
    bool system_roots = root != NULL && strcmp(root, "system") == 0;
    enum strength asked = mode == NULL && system_roots ? NAME_CHECKED : strength_of(mode);
    bool unknown =
        parameter(options, "sslmode", NULL) == NULL && parameter(options, "service", "PGSERVICE") != NULL;
    PQconninfoFree(options);
    if (unknown && least != UNENFORCED && least != NAME_CHECKED)
        return error_set(error, ERROR_USAGE,
                         "--database-sslmode might weaken the service file's; give sslmode in the URL too");

    /* Also set where the URL is strong enough, since a service file would else come before PGSSLMODE. */
    enum strength strength = asked > least ? asked : least;
    *choice = (struct tls_choice){.mode = least_mode != NULL || system_roots ? modes[strength] : NULL};
    if (!system_roots)
        return true;
    /* Anybody can get a certificate from a public authority, so only the name proves anything. */
    if (strength != NAME_CHECKED)
        return error_set(error, ERROR_USAGE, "sslrootcert=system needs sslmode=verify-full");
    if (PQlibVersion() < LIBPQ_WITH_SYSTEM_ROOTS) {
        const char *chosen = getenv(X509_get_default_cert_file_env());
        choice->root = chosen != NULL ? chosen : X509_get_default_cert_file();
    }
    return true;
}
