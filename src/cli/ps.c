/* `ferry ps`: this user's processes that share a budget. */
#include "analysis/json.h"
#include "base/error.h"
#include "base/os.h"
#include "base/size.h"
#include "cli/cli.h"
#include "share/meeting.h"
#include "share/rules.h"
#include "trace/text.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "usage: ferry ps [--json]\n"
                            "Lists your processes that share a budget, as a table or as JSON.";

struct device {
    const char *name;
    size_t size;
    struct board board;
    uint64_t read_at;
};

static const char *state_of(const struct device *device, const struct peer *peer)
{
    static const char *const states[] = {[ACTIVITY_STUCK] = "stuck",
                                         [ACTIVITY_IDLE] = "idle",
                                         [ACTIVITY_WORKING] = "working",
                                         [ACTIVITY_WAITING] = "waiting"};
    return states[peer_activity(peer, device->read_at)];
}

static void print_table(const struct device *device, bool is_first)
{
    static const char row[] = "%8s  %-7s  %10s  %10s  %10s  %10s  %s\n";
    char text[NAME_MAX + 1];
    const size_t capacity = MIN(device->size, rules_capacity(&device->board, device->read_at));
    text_clean(text, sizeof text, device->name, strlen(device->name));
    (void)printf("%s%s: sharing %s", is_first ? "" : "\n", text,
                 device->size == SHARE_AUTO ? "auto" : size_format(device->size).text);
    if (capacity < device->size)
        (void)printf(", at present %s", size_format(capacity).text);
    (void)putchar('\n');
    (void)printf(row, "PID", "STATE", "ALLOCATED", "RESIDENT", "TO DEVICE", "TO HOST", "NAME");

    for (const struct peer *peer = device->board.peers; peer < device->board.peers + MOST_MEMBERS;
         peer++) {
        const struct card *card = &peer->card;
        char process[16];
        if (!peer->is_present)
            continue;
        (void)snprintf(process, sizeof process, "%d", peer->process);
        text_clean(text, sizeof text, card->name, strlen(card->name));
        (void)printf(row, process, state_of(device, peer), size_format(card->allocated).text,
                     size_format(card->resident).text, size_format(card->bytes_to_device).text,
                     size_format(card->bytes_to_host).text, text);
    }
}

static void print_json(const struct device *device, bool is_first)
{
    for (const struct peer *peer = device->board.peers; peer < device->board.peers + MOST_MEMBERS;
         peer++) {
        const struct card *card = &peer->card;
        if (!peer->is_present)
            continue;
        (void)printf("%s\n  {\"pid\": %d, \"name\": ", is_first ? "" : ",", peer->process);
        json_write_string(stdout, card->name);
        (void)fputs(", \"device\": ", stdout);
        json_write_string(stdout, device->name);
        if (device->size == SHARE_AUTO)
            (void)fputs(", \"shared_budget\": null", stdout);
        else
            (void)printf(", \"shared_budget\": %zu", device->size);
        (void)printf(", \"state\": \"%s\", \"allocated_bytes\": %" PRIu64
                     ", \"resident_bytes\": %" PRIu64 ", \"bytes_to_device\": %" PRIu64
                     ", \"bytes_to_host\": %" PRIu64 "}",
                     state_of(device, peer), card->allocated, card->resident, card->bytes_to_device,
                     card->bytes_to_host);
        is_first = false;
    }
}

static bool has_members(const struct board *board)
{
    for (unsigned member = 0; member < MOST_MEMBERS; member++)
        if (board->peers[member].is_present)
            return true;
    return false;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Returns how many there are, or an error. */
static int list_devices(const char *directory, struct dirent ***entries)
{
    const int opened = meeting_open_directory(directory);
    if (opened < 0)
        return opened == -ENOENT ? 0 : opened;
    const int count = scandirat(opened, ".", entries, is_visible, alphasort);
    const int result = count < 0 ? error_from_errno("cannot list %s", directory) : count;
    close(opened);
    return result;
}

static int print_devices(const char *directory, bool as_json)
{
    static struct device device;
    struct dirent **entries = NULL;
    const int count = list_devices(directory, &entries);
    if (count < 0)
        return cli_fail_with_last_error(1);

    int status = 0;
    bool is_first = true;
    (void)fputs(as_json ? "[" : "", stdout);
    for (int index = 0; index < count; index++) {
        device.name = entries[index]->d_name;
        const int error = meeting_visit(directory, device.name, &device.board, &device.size);
        device.read_at = os_now();
        if (error) {
            status = cli_fail_with_last_error(1);
        } else if (has_members(&device.board)) {
            (as_json ? print_json : print_table)(&device, is_first);
            is_first = false;
        }
        free(entries[index]);
    }
    free((void *)entries);
    if (as_json)
        (void)puts(is_first ? "]" : "\n]");
    else if (is_first && !status)
        (void)puts("No process of yours is sharing a budget.");
    return status;
}

int ps_main(int count, char **arguments)
{
    bool as_json = false;
    for (int index = 1; index < count; index++) {
        if (strcmp(arguments[index], "--help") == 0 || strcmp(arguments[index], "-h") == 0)
            return puts(usage) == EOF;
        if (strcmp(arguments[index], "--json") != 0)
            return cli_fail(EXIT_USAGE, "unknown argument '%s'; see ferry ps --help",
                            arguments[index]);
        as_json = true;
    }
    char directory[PATH_MAX];
    meeting_name_directory(getenv("FERRY_SHARE_DIR"), directory);
    const int status = print_devices(directory, as_json);
    return fflush(stdout) == 0 && !ferror(stdout) ? status : cli_fail(1, "cannot write the list");
}
