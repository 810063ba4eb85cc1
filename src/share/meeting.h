/*
 * The meeting place: one file for each device, in a directory that only its user can open.
 *
 * All that must be true is kept in the kernel's record locks on that file: who is a member, the
 * version and size that they agree on, and each one's stake. A lock ends with its process, is not
 * inherited by a child, and does not depend on the file's contents. Nobody ever waits for one.
 *
 * The contents are the members' cards, which only guide decisions. They are read and written with
 * system calls, never mapped, and one with a wrong checksum is ignored.
 */
#ifndef SHARE_MEETING_H
#define SHARE_MEETING_H

#include "share/board.h"

#include <limits.h>

struct meeting {
    char directory[PATH_MAX];
    char device[NAME_MAX + 1];
    size_t size;
    int file;
    int watcher; /* readable after a member has posted or left, or -1 */
    unsigned self;
    size_t stake;
};

/* `given` is FERRY_SHARE_DIR's value, or NULL or empty for the default. */
void meeting_name_directory(const char *given, char directory[PATH_MAX]);
/* Returns a descriptor, unless the directory is missing or is not this user's alone. */
int meeting_open_directory(const char *directory);

/* With a stake of 0. On failure, leaves nothing behind. */
int meeting_join(struct meeting *meeting, const char *directory, const char *device, size_t size);
void meeting_leave(struct meeting *meeting);
/* Joins again, with the same stake, if the file was deleted or this process's locks were lost. */
void meeting_mend(struct meeting *meeting);

/* Raises the stake towards `goal`, as far as leaves all stakes together within `capacity`. */
void meeting_raise_stake(struct meeting *meeting, size_t goal, size_t capacity);
void meeting_lower_stake(struct meeting *meeting, size_t stake);

/* Wakes the other members. If it fails, they come to take this one for stuck. */
void meeting_post(const struct meeting *meeting, const struct card *card);
/* Brings a board up to date. This member's own place is left empty. */
void meeting_read(const struct meeting *meeting, struct board *board);

/* For a process that is no member: reads a device's board, and its size if anyone is there. */
int meeting_visit(const char *directory, const char *device, struct board *board, size_t *size);

#endif
