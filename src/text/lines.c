#include "text/lines.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    COMPRESSED = EMEDIUMTYPE,
    ZERO_BYTE = EBADMSG,
    HALF_A_CHARACTER = EILSEQ
};

struct decoder {
    FILE *file;
    iconv_t converter;
    size_t unit; /* 2 or 4 bytes */
    size_t pending;
    char raw[4096];
};

const char *lines_problem(int error)
{
    switch (-error) {
    case COMPRESSED:
        return "the file is compressed; unpack it, or save it as text";
    case ZERO_BYTE:
        return "found a zero byte; the file is not text";
    case HALF_A_CHARACTER:
        return "the file ends in the middle of a character";
    default:
        return strerror(-error);
    }
}

static ssize_t decoder_read(void *cookie, char *to, size_t room)
{
    struct decoder *decoder = cookie;
    char *from = decoder->raw;
    char *end = to;
    decoder->pending +=
        fread(from + decoder->pending, 1, sizeof decoder->raw - decoder->pending, decoder->file);
    if (ferror(decoder->file))
        return -1;
    if (iconv(decoder->converter, &from, &decoder->pending, &end, &room) && end == to) {
        if (errno != EILSEQ) {
            errno = HALF_A_CHARACTER;
            return -1;
        }
        /* As in UTF-8, a damaged character matters only where a number is expected. */
        *end++ = '?';
        from += decoder->unit;
        decoder->pending -= decoder->unit;
    }
    memmove(decoder->raw, from, decoder->pending);
    return end - to;
}

static int decoder_close(void *cookie)
{
    struct decoder *decoder = cookie;
    const int result = fclose(decoder->file);
    iconv_close(decoder->converter);
    free(decoder);
    return result;
}

static int decode_as(FILE **file, const char *encoding, size_t unit)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -errno;
    const cookie_io_functions_t functions = {.read = decoder_read, .close = decoder_close};
    struct decoder *decoder = malloc(sizeof *decoder);
    FILE *decoded = decoder ? fopencookie(decoder, "r", functions) : NULL;
    if (!decoded) {
        free(decoder);
        iconv_close(converter);
        return -ENOMEM;
    }
    *decoder = (struct decoder){.file = *file, .converter = converter, .unit = unit};
    *file = decoded;
    return 0;
}

int lines_decode(FILE **file)
{
    static const char *const archives[] = {"\x1f\x8b",   "PK\3\4",           "BZh",
                                           "\xfd\x37zX", "\x28\xb5\x2f\xfd", NULL};
    char head[] = "    ";
    size_t size = fread(head, 1, sizeof head - 1, *file);
    if (ferror(*file))
        return -errno;
    /* A pipe cannot be rewound. */
    while (size)
        if (ungetc((unsigned char)head[--size], *file) == EOF)
            return -ENOMEM;

    for (const char *const *magic = archives; *magic; magic++)
        if (strncmp(head, *magic, strlen(*magic)) == 0)
            return -COMPRESSED;
    if (memcmp(head, "\xff\xfe\0\0", 4) == 0 || memcmp(head, "\0\0\xfe\xff", 4) == 0)
        return decode_as(file, "UTF-32", 4);
    /* Without a byte order mark, UTF-16 shows by the zero half of its first character. */
    if (memcmp(head, "\xff\xfe", 2) == 0 || (head[0] && !head[1]))
        return decode_as(file, "UTF-16LE", 2);
    if (memcmp(head, "\xfe\xff", 2) == 0 || (!head[0] && head[1]))
        return decode_as(file, "UTF-16BE", 2);
    return 0;
}

/* Nearly every byte needs only the first test. */
static bool ends_line(int byte)
{
    return byte <= '\r' && (byte <= 0 || byte == '\n' || byte == '\r');
}

int lines_next(struct lines *lines, FILE *file, char *line, size_t capacity)
{
    int byte = getc_unlocked(file);
    if (byte == '\n' && lines->after_carriage_return) {
        lines->offset++;
        byte = getc_unlocked(file);
    }
    size_t length = 0;
    int bits = 0;
    for (; !ends_line(byte); bits |= byte, byte = getc_unlocked(file))
        if (++length < capacity)
            line[length - 1] = (char)byte;
        else
            line[capacity - 2] = '?';
    line[length < capacity ? length : capacity - 1] = '\0';
    lines->number++;
    lines->offset += length + 1;
    lines->after_carriage_return = byte == '\r';
    if (!byte)
        return -ZERO_BYTE;
    if (byte == EOF && ferror(file))
        return -errno;

    /* Any line may have a mark, because files get joined. */
    while (!isascii(bits) && (line = strstr(line, BYTE_ORDER_MARK)))
        memset(line, ' ', strlen(BYTE_ORDER_MARK));
    return byte != EOF || length;
}
