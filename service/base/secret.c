#include "outboxd/base/secret.h"

#include "outboxd/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECRET_BYTES_MAX = 65536
};

static bool read_file(const char *path, struct buffer *content, struct error *error)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode))
        return error_set(error, ERROR_USAGE,
                         "it is a pipe, and must be a file that can be read at each connection");
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return error_set(error, ERROR_USAGE, "%m");
    size_t length = fread(buffer_reserve(content, SECRET_BYTES_MAX + 1), 1, SECRET_BYTES_MAX + 1, file);
    buffer_commit(content, length);
    bool read = !ferror(file) || error_set(error, ERROR_USAGE, "%m");
    fclose(file);
    if (read && length > SECRET_BYTES_MAX)
        return error_set(error, ERROR_USAGE, "it is larger than 64 KiB");
    return read;
}

/* PowerShell's `>` writes UTF-16. */
static bool decode_utf16(struct buffer *content, struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set(error, ERROR_USAGE, "it is in UTF-16; save it as UTF-8");
    struct buffer decoded = {0};
    char *from = content->data;
    size_t from_left = content->length;
    size_t to_left = 2 * content->length;
    char *to = buffer_reserve(&decoded, to_left);
    bool whole = iconv(converter, &from, &from_left, &to, &to_left) != (size_t)-1;
    iconv_close(converter);
    buffer_commit(&decoded, (size_t)(to - decoded.data));
    secret_forget(content);
    *content = decoded;
    return whole || error_set(error, ERROR_USAGE, "it is not valid UTF-16; save it as UTF-8");
}

static bool read_text(const char *path, struct buffer *content, struct error *error)
{
    if (!read_file(path, content, error))
        return false;
    if ((text_starts_with(content->data, "\xff\xfe") || text_starts_with(content->data, "\xfe\xff")) &&
        !decode_utf16(content, error))
        return false;
    return strlen(buffer_text(content)) == content->length ||
           error_set(error, ERROR_USAGE, "it holds a NUL byte; save it as UTF-8 text");
}

static bool take_line(const char *text, struct buffer *line, struct error *error)
{
    text += strspn(text, "\r\n");
    size_t length = strcspn(text, "\r\n");
    if (text[length + strspn(text + length, TEXT_SPACE)] != '\0')
        return error_set(error, ERROR_USAGE, "it has more than one line");
    buffer_add(line, text, length);
    return true;
}

bool secret_name_origin(const struct secret *secret, struct error *error)
{
    struct error before = *error;
    const char *rest = before.text + strlen("--") + strlen(secret->flag);
    if (!text_starts_with(before.text, "--") || !text_starts_with(before.text + 2, secret->flag))
        return false;
    rest += text_starts_with(rest, "-file") ? strlen("-file") : 0;
    if (secret->variable[0] != '\0')
        error_set(error, before.kind, "%s%s", secret->variable, rest);
    else if (secret->file != NULL)
        error_set(error, before.kind, "--%s-file%s", secret->flag, rest);
    return false;
}

const char *secret_shown_path(const char *path)
{
    char folder[NAME_MAX + 2];
    snprintf(folder, sizeof folder, "%.*s", *path != '\0' ? 1 + (int)strcspn(path + 1, "/") : 0, path);
    int before = errno;
    bool exists = access(folder, F_OK) == 0;
    errno = before;
    return exists ? path : "the given path (not shown, in case it is the secret itself)";
}

bool secret_read(const struct secret *secret, struct buffer *value, struct error *error)
{
    buffer_clear(value);
    if (secret->file == NULL) {
        buffer_add_text(value, secret->value != NULL ? secret->value : "");
        return true;
    }
    struct buffer content = {0};
    bool read = read_text(secret->file, &content, error);
    const char *text = buffer_text(&content);
    text += text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    if (read && text[strspn(text, TEXT_SPACE)] == '\0')
        read = error_set(error, ERROR_USAGE, "it is empty");
    else if (read && secret->many_lines)
        buffer_add_text(value, text);
    else if (read)
        read = take_line(text, value, error);
    secret_forget(&content);
    return read ||
           error_wrap(error, "--%s-file: cannot use %s", secret->flag, secret_shown_path(secret->file));
}

const char *secret_space_note(const struct buffer *value)
{
    bool padded = value->length > 0 && (isblank((unsigned char)value->data[0]) ||
                                        isblank((unsigned char)value->data[value->length - 1]));
    return padded ? " (the secret starts or ends with a space, which counts as part of it)" : "";
}

void secret_forget(struct buffer *value)
{
    if (value->data != NULL)
        explicit_bzero(value->data, value->length);
    buffer_free(value);
}
