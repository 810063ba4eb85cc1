#include "base/host_memory.h"

#include "base/util.h"

#include <ctype.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number follows `label` at the start of a line. Version 2 has "max" there for no limit. */
static const struct limit_file {
    const char *name, *label;
} limit_files[] = {
    {"memory.max", ""},
    {"memory.limit_in_bytes", ""},
    /* Version 1 also tells of the ancestors that a container cannot see. */
    {"memory.stat", "hierarchical_memory_limit "},
};

/* Where this process is in one hierarchy of cgroups. */
struct membership {
    bool is_version_2;
    const char *path;
};

/* The least limit that any of the file's lines leads to. SIZE_MAX stands for none. */
static size_t least_over_lines(const char *path,
                               size_t (*limit_of)(char *line, const void *context),
                               const void *context)
{
    FILE *file = fopen(path, "rce"); /* with c, no read is a cancellation point */
    if (!file)
        return SIZE_MAX;
    size_t least = SIZE_MAX;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const size_t limit = limit_of(line, context);
        least = MIN(least, limit);
    }
    free(line);
    (void)fclose(file);
    return least;
}

static size_t limit_after_label(char *line, const void *label)
{
    const size_t length = strlen(label);
    const bool has_number = strncmp(line, label, length) == 0 && isdigit(line[length]);
    return has_number ? strtoull(line + length, NULL, 10) : SIZE_MAX;
}

/* Of the cgroup at `path` below a mount point, and of its ancestors up to that point. */
static size_t limit_along_path(const char *mount_point, const char *path)
{
    size_t least = SIZE_MAX;
    for (size_t length = 0;; length += 1 + strcspn(path + length + 1, "/")) {
        for (size_t index = 0; index < LENGTH(limit_files); index++) {
            char name[PATH_MAX];
            (void)snprintf(name, sizeof name, "%s%.*s/%s", mount_point, (int)length, path,
                           limit_files[index].name);
            const size_t limit =
                least_over_lines(name, limit_after_label, limit_files[index].label);
            least = MIN(least, limit);
        }
        if (!path[length])
            return least;
    }
}

/* Whether a list with commas names the memory controller. */
static bool names_memory(char *list)
{
    while (list)
        if (strcmp(strsep(&list, ","), "memory") == 0)
            return true;
    return false;
}

/* In the list of mounts, a space or a backslash in a path is a backslash and three octal digits. */
static void unescape(char *path)
{
    for (char *at = path; (at = strchr(at, '\\')) && strlen(at) >= 4; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* Skips some of a line's fields, and cuts out the next. NULL if there are too few. */
static char *field_after(char **line, int skipped)
{
    while (skipped--)
        strsep(line, " ");
    return strsep(line, " ");
}

/* The line is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS". */
static size_t limit_under_mount(char *line, const void *context)
{
    const struct membership *membership = context;
    char *tail = strstr(line, " - ");
    const char *type = field_after(&tail, 2);
    char *options = field_after(&tail, 1);
    char *root = field_after(&line, 3);
    char *mount_point = field_after(&line, 0);
    if (!options || !mount_point ||
        strcmp(type, membership->is_version_2 ? "cgroup2" : "cgroup") != 0 ||
        !(membership->is_version_2 || names_memory(options)))
        return SIZE_MAX;
    unescape(root);
    unescape(mount_point);

    /* A mount shows only what is below its root. A path with ".." is outside the namespace. */
    const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(membership->path, root, hidden) != 0)
        return SIZE_MAX;
    const char *path = membership->path + hidden;
    const bool is_shown = (!*path || *path == '/') && strncmp(path, "/..", 3) != 0;
    return is_shown ? limit_along_path(mount_point, path) : SIZE_MAX;
}

/* The line is "ID:CONTROLLERS:PATH". Version 2 has one hierarchy, and names no controllers. */
static size_t limit_in_hierarchy(char *line, const void *unused)
{
    (void)unused;
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return SIZE_MAX;
    const struct membership membership = {.is_version_2 = !*controllers, .path = line};
    return membership.is_version_2 || names_memory(controllers)
               ? least_over_lines("/proc/self/mountinfo", limit_under_mount, &membership)
               : SIZE_MAX;
}

size_t host_memory_installed(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

size_t host_memory_usable(void)
{
    static _Atomic size_t usable;
    if (!usable) {
        const size_t limit = least_over_lines("/proc/self/cgroup", limit_in_hierarchy, NULL);
        usable = MIN(limit, host_memory_installed());
    }
    return usable;
}
