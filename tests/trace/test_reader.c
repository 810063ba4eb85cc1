/* Reading files that are cut, foreign, damaged or from a later release. */
#include "trace/fuzz.h"
#include "trace/recording.h"
#include "trace/text.h"

#include <ferry/policy.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUTANTS 2000

static const struct reading *read_bytes(const void *bytes, size_t size)
{
    return read_stream(fmemopen((void *)bytes, size, "r"), "input");
}

static const struct reading *read_back(struct trace_record record, const char *text)
{
    struct trace_writer *writer = start_made_up("made-up");
    trace_write(writer, &record, text);
    trace_write(writer, &(struct trace_record){.kind = TRACE_BATCH}, NULL);
    trace_close(writer);
    return read_trace("made-up");
}

CASE(a_trace_opens_up_to_any_cut)
{
    size_t size;
    char *bytes = load_file(VERSION_1_TRACE, &size);
    size_t count = 0;
    for (size_t cut = 1; cut < size; cut++) {
        const struct reading *reading = read_bytes(bytes, cut);
        if (cut < TRACE_LEAST_HEADER) {
            assert_fails(reading->result, EINVAL, "input is cut short inside its header");
            continue;
        }
        assert_true(reading->result == 0 && reading->reader.truncated);
        assert_int_equal(reading->reader.offset, cut);
        assert_in_range(reading->count, count, count + 1);
        count = reading->count;
    }
    assert_int_equal(read_bytes(bytes, size)->count, count);
    free(bytes);
}

CASE(a_pipe_can_be_told_from_text_and_then_read)
{
    size_t size;
    char *bytes = load_file(VERSION_1_TRACE, &size);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], bytes, 4096), 4096);
    close(ends[1]);
    FILE *file = fdopen(ends[0], "r");
    assert_true(trace_is_next(file));
    const size_t count = read_stream(file, "pipe")->count;
    assert_true(count > 0 && count == read_bytes(bytes, 4096)->count);
    free(bytes);

    file = fmemopen("12\n", 3, "r");
    assert_false(trace_is_next(file));
    assert_int_equal(getc(file), '1');
    (void)fclose(file);
}

CASE(other_files_get_a_clear_error)
{
    assert_fails(read_bytes("1\n2\n", 4)->result, EINVAL, "input is not a Ferry trace");
    assert_fails(read_bytes("\211PNG\r\n\032\n", 8)->result, EINVAL, "not a Ferry trace");
    assert_fails(read_stream(tmpfile(), "a\033b")->result, EINVAL, "a?b is empty");
    assert_fails(read_trace(".")->result, EISDIR, "cannot read .");
}

CASE(a_header_is_checked_and_may_grow)
{
    static const struct trace_header sound = {
        TRACE_MAGIC, 1, sizeof sound, BLOCK, 1, 1, .backend = "0123456789abcde", .device = "\033"};
    struct {
        struct trace_header header;
        char later_fields[24];
        struct trace_record end;
    } file = {sound, "ignored", {.kind = TRACE_END}};
    file.header.size += sizeof file.later_fields;
    file.header.backend[15] = 'f';
    const struct reading *reading = read_bytes(&file, sizeof file);
    assert_true(reading->result == 0 && !reading->reader.truncated);
    assert_string_equal(reading->reader.header.backend, sound.backend);
    assert_string_equal(reading->reader.header.device, "?");

    file.header.version = 2;
    assert_fails(read_bytes(&file, sizeof file)->result, ENOTSUP, "version 2");
    uint32_t *const fields[] = {&file.header.version, &file.header.size, &file.header.block_size,
                                &file.header.blocks, &file.header.frames};
    for (size_t index = 0; index < LENGTH(fields); index++) {
        file.header = sound;
        *fields[index] = 0;
        assert_fails(read_bytes(&file, sizeof file)->result, EINVAL, "header is impossible");
    }
}

CASE(what_a_later_release_adds_is_skipped)
{
    assert_int_equal(read_back((struct trace_record){.kind = 200, .block = ~0U}, "text")->count, 1);
    assert_int_equal(read_back((struct trace_record){.kind = TRACE_HINT, .cause = 99}, NULL)->count,
                     1);
    const struct reading *reading = read_back(
        (struct trace_record){.kind = TRACE_UPLOAD, .cause = 99, .flags = TRACE_COPY | 0x4000}, "");
    assert_true(reading->result == 0 && reading->count == 2);
    assert_int_equal(reading->entries[0].record.cause, FERRY_CAUSE_NONE);
    assert_int_equal(reading->entries[0].record.flags, TRACE_COPY);
    /* Predictions count their prompts, so one of an unknown cause is kept. */
    reading = read_back((struct trace_record){.kind = TRACE_PROMPT, .cause = 99}, NULL);
    assert_true(reading->count == 2 && reading->entries[0].record.cause == 0);
}

CASE(an_impossible_record_is_an_error)
{
    static const struct trace_record records[] = {
        {.kind = TRACE_MISS, .block = MADE_UP_BLOCKS},
        {.kind = TRACE_MISS, .time = UINT64_MAX},
        {.kind = TRACE_ALLOCATE},
        {.kind = TRACE_ALLOCATE, .block = 1, .count = UINT32_MAX},
        {.kind = TRACE_FREE, .block = 1, .count = MADE_UP_BLOCKS},
        {.kind = TRACE_HINT, .cause = TRACE_HINT_DISCARD, .count = MADE_UP_BLOCKS + 1},
        {.kind = TRACE_LABEL, .count = UINT32_MAX},
        {.kind = TRACE_CPU_FAULT, .value = BLOCK},
        {.kind = TRACE_EVICT, .value = MADE_UP_BLOCKS},
        {.kind = TRACE_UPLOAD, .value = MADE_UP_FRAMES},
        {.kind = TRACE_STORED, .value = UINT64_MAX},
    };
    for (size_t index = 0; index < LENGTH(records); index++)
        assert_fails(read_back(records[index], NULL)->result, EINVAL,
                     "made-up is damaged: the record at byte 176");
}

CASE(texts_come_out_printable)
{
    static const char *const pairs[][2] = {
        {"größe 重み 😀", "größe 重み 😀"},
        {"\033[2J\n\177", "?[2J??"},
        {"\302\233 \342\200\256\342\200\254 \342\200\250", "? ?? ?"},
        {"\377 \300\257 \355\240\200 \364\220\200\200 \342\202", "? ?? ??? ???? ??"},
    };
    const struct trace_record label = {.kind = TRACE_LABEL};
    for (size_t index = 0; index < LENGTH(pairs); index++)
        assert_string_equal(read_back(label, pairs[index][0])->entries[0].text, pairs[index][1]);

    char text[3 * TRACE_LONGEST_TEXT] = "";
    const struct reading *reading = read_back(label, memset(text, 'x', sizeof text - 1));
    assert_true(reading->count == 2 && strlen(reading->entries[0].text) == TRACE_LONGEST_TEXT);
    text_clean(text, 4, "a重", 4);
    assert_string_equal(text, "a");
}

CASE(mutants_break_no_promise)
{
    size_t size;
    char *original = load_file(VERSION_1_TRACE, &size);
    uint8_t *mutant = malloc(size);
    unsigned short seed[3] = {1, 2, 3};
    size_t readable = 0;
    for (size_t round = 0; round < MUTANTS; round++) {
        memcpy(mutant, original, size);
        for (size_t change = 0; change <= round % 8; change++) {
            const size_t at = (size_t)nrand48(seed) % (size - 64);
            const size_t from = (size_t)nrand48(seed) % (size - 64);
            /* Whole records in the wrong order reach deeper than stray bytes. */
            if (round % 2)
                memcpy(mutant + size - 32 - round_down(at, 32),
                       original + size - 64 - round_down(from, 32), 32);
            else
                mutant[at] = (uint8_t)(from % 3 ? from % 32 : from);
        }
        LLVMFuzzerTestOneInput(mutant, size);
        readable += read_bytes(mutant, size)->result == 0;
    }
    assert_in_range(readable, MUTANTS / 10, MUTANTS - MUTANTS / 10);
    free(mutant);
    free(original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_opens_up_to_any_cut),
        cmocka_unit_test(a_pipe_can_be_told_from_text_and_then_read),
        cmocka_unit_test(other_files_get_a_clear_error),
        cmocka_unit_test(a_header_is_checked_and_may_grow),
        cmocka_unit_test(what_a_later_release_adds_is_skipped),
        cmocka_unit_test(an_impossible_record_is_an_error),
        cmocka_unit_test(texts_come_out_printable),
        cmocka_unit_test(mutants_break_no_promise),
    };
    enter_scratch_directory();
    return RUN_TESTS(tests);
}
