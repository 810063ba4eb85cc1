#include "edges.h"

#include "fields.h"
#include "spreadsheet.h"
#include "text/lines.h"
#include "thousands.h"

#include <err.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A title and a header row fit in this. More text than that is a list of names, not of ids. */
#define MAX_HEADING_LINES 4
/* Only the part of the buffer that a line fills takes memory. */
#define LONGEST_LINE (64 << 20)
#define ARCHIVE_SUFFIX "?(.gz|.bz2|.xz|.zst|.lz4|.lzma|.z|.zip|.7z)"

struct reader {
    const char *path;
    FILE *file;
    struct lines lines;
    char *line;
    struct fields fields; /* of the current line */
    bool is_matrix;
    size_t from_column, to_column;
    char separator; /* the header's, if that moved the columns; if not, each line has its own */
    bool spaces_separate; /* an earlier row showed that they do so even within a cell */
    struct edges edges;
};

/* Ends the program with a message about the current line. */
__attribute__((format(printf, 2, 3))) static _Noreturn void fail(const struct reader *reader,
                                                                 const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    errx(EXIT_FAILURE, "%s: line %" PRIu64 ": %s", reader->path, reader->lines.number, cause);
}

/* ---- Rows ---- */

static void check_for_banner(struct reader *reader)
{
    const char *text = reader->line + strspn(reader->line, " \t\"");
    if (*text != '%' || strncasecmp(text + strspn(text, "% "), "MatrixMarket", 12) != 0)
        return;
    if (!strcasestr(text, "coordinate"))
        fail(reader, "only Matrix Market's coordinate format lists edges");
    reader->is_matrix = true;
}

static bool next_line(struct reader *reader)
{
    const int result = lines_next(&reader->lines, reader->file, reader->line, LONGEST_LINE);
    if (result < 0)
        fail(reader, "%s", lines_problem(result));
    thousands_blank_padding(reader->line);
    return result;
}

/* Split at every blank, "1 234<tab>5" would pass for an edge from 1 to 234 with a weight. */
static void check_for_thousands(struct reader *reader)
{
    if (reader->spaces_separate)
        return;
    const enum spaces spaces = thousands_judge_spaces(reader->line);
    if (spaces == SPACES_GROUP)
        fail(reader,
             "'%.40s' seems to have a space as its thousands separator; write the digits alone, "
             "or put the same separator between all columns",
             reader->line);
    reader->spaces_separate = spaces == SPACES_SEPARATE;
}

/* Moves to the next line that has fields. Returns its separator, or 0 at the end of the file. */
static char next_row(struct reader *reader)
{
    while (next_line(reader)) {
        if (!reader->edges.end_count)
            check_for_banner(reader);
        char separator = reader->separator;
        if (!separator || separator == ' ')
            check_for_thousands(reader);
        if (!separator)
            separator = fields_separator(reader->line);
        fields_split(reader->line, separator, &reader->fields);
        if (reader->fields.count)
            return separator;
    }
    return 0;
}

static uint64_t number_in(const struct reader *reader, size_t column, const char *what)
{
    if (column >= reader->fields.count || !*reader->fields.text[column])
        fail(reader, "the %s is missing", what);
    uint64_t number;
    const char *problem = field_parse_number(reader->fields.text[column], &number);
    if (problem)
        fail(reader, "the %s '%.40s' %s", what, reader->fields.text[column], problem);
    return number;
}

static void add_end(struct reader *reader, uint64_t id)
{
    struct edges *edges = &reader->edges;
    if (reader->is_matrix && (id < 1 || id > edges->declared_vertices))
        fail(reader, "the index %" PRIu64 " is outside the range 1 to %" PRIu64, id,
             edges->declared_vertices);
    if (edges->end_count == edges->capacity) {
        edges->capacity = 2 * edges->capacity + 1024;
        edges->ends = reallocarray(edges->ends, edges->capacity, sizeof id);
        if (!edges->ends)
            fail(reader, "out of memory");
    }
    edges->ends[edges->end_count++] = id;
}

static void add_edge(struct reader *reader)
{
    add_end(reader, number_in(reader, reader->from_column, "first vertex id"));
    add_end(reader, number_in(reader, reader->to_column, "second vertex id"));
}

/* ---- Edge lists ---- */

static size_t find_column(const struct fields *header, const char *const *names)
{
    for (; *names; names++)
        for (size_t column = 0; column < header->count; column++)
            if (strcasecmp(header->text[column], *names) == 0)
                return column;
    return MAX_FIELDS;
}

/* The ids come first, unless the header names other columns or starts with a row number's. */
static void read_header(struct reader *reader, char separator)
{
    static const char *const from_names[] = {"source", "src", "from", "FromNodeId", NULL};
    static const char *const to_names[] = {"target", "dst", "destination", "to", "ToNodeId", NULL};
    size_t from = find_column(&reader->fields, from_names);
    size_t to = find_column(&reader->fields, to_names);
    if (from == MAX_FIELDS || to == MAX_FIELDS) {
        from = !*reader->fields.text[0];
        to = from + 1;
    }
    reader->from_column = from;
    reader->to_column = to;
    reader->separator = (char)(from + to > 1 ? separator : 0);
}

/* One number among the ids makes it an edge, so a typo on the first line is not skipped. */
static bool is_heading(const struct reader *reader)
{
    const struct fields *row = &reader->fields;
    for (size_t column = 0; column < row->count; column++)
        if ((column == 0 || column == reader->from_column || column == reader->to_column) &&
            (field_looks_numeric(row->text[column]) || spreadsheet_is_error(row->text[column])))
            return false;
    return true;
}

static void read_edge_list(struct reader *reader, char separator)
{
    for (int headings = 0; separator && headings < MAX_HEADING_LINES && is_heading(reader);
         headings++) {
        read_header(reader, separator);
        separator = next_row(reader);
    }
    if (!separator)
        errx(EXIT_FAILURE, "%s: the file has no edges (lines with two numeric vertex ids)",
             reader->path);
    do
        add_edge(reader);
    while (next_row(reader));
}

/* ---- Matrix Market: every stored entry is an edge, whatever its value ---- */

static void read_matrix(struct reader *reader)
{
    const uint64_t rows = number_in(reader, 0, "size line's row count");
    const uint64_t columns = number_in(reader, 1, "size line's column count");
    const uint64_t entries = number_in(reader, 2, "size line's entry count");
    if (rows != columns)
        fail(reader, "a graph needs a square matrix, not %" PRIu64 " by %" PRIu64, rows, columns);
    reader->edges.declared_vertices = rows;

    uint64_t found = 0;
    for (; next_row(reader); found++) {
        if (found == entries)
            fail(reader, "more entries than the %" PRIu64 " on the size line", entries);
        add_edge(reader);
    }
    if (found < entries)
        fail(reader, "the file is truncated: it ends after %" PRIu64 " of %" PRIu64 " entries",
             found, entries);
}

/* ---- Files ---- */

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

static _Noreturn void refuse_metis(const char *path)
{
    errx(EXIT_FAILURE,
         "%s: the name is that of a METIS file, whose lines list neighbours, not edges; convert it "
         "to an edge list, or pass --edge-list if it is one",
         path);
}

struct edges edges_read(const char *path, bool is_edge_list)
{
    /* Only their names tell METIS, and Matrix Market with its banner lost, from an edge list. */
    const bool is_metis = !is_edge_list && is_named(path, "*.@(graph|metis)" ARCHIVE_SUFFIX);
    struct reader reader = {.path = path,
                            .line = malloc(LONGEST_LINE),
                            .file = fopen(path, "rb"),
                            .is_matrix = !is_edge_list && is_named(path, "*.mtx" ARCHIVE_SUFFIX),
                            .to_column = 1};
    if (!reader.file || !reader.line)
        err(EXIT_FAILURE, "cannot open %s", path);
    const int error = lines_decode(&reader.file);
    if (error && ferror(reader.file))
        errx(EXIT_FAILURE, "cannot read %s: %s", path, lines_problem(error));
    /* Unpacked through a pipe, it would lose its name. */
    if (error && is_metis)
        refuse_metis(path);
    if (error)
        errx(EXIT_FAILURE, "%s: %s", path, lines_problem(error));

    const char separator = next_row(&reader);
    if (!separator && reader.lines.number == 1)
        errx(EXIT_FAILURE, "%s: the file is empty", path);
    if (reader.is_matrix)
        read_matrix(&reader);
    else if (is_metis)
        refuse_metis(path);
    else
        read_edge_list(&reader, separator);
    (void)fclose(reader.file);
    free(reader.line);
    return reader.edges;
}
