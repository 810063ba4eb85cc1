#include "share/meeting.h"

#include "base/descriptors.h"
#include "base/error.h"
#include "base/size.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/*
 * Locks lie in regions of the file's offsets, far past its end. In each of the first two, every
 * member has a read lock on the one byte whose offset is the value that they agree on. Then each
 * member has a region, and a write lock on its first byte and on one more for each of its stake.
 */
#define REGION_SIZE ((off_t)1 << 52)

enum region {
    REGION_VERSION, /* no version may change what this one means */
    REGION_SIZE_OF_BUDGET,
    REGION_MEMBERS,
};

/* The file has one of these for each member. */
struct sealed_card {
    struct card card;
    uint64_t checksum;
};

/* ---- Locks ---- */

static bool set_lock(int file, short type, off_t start, off_t length)
{
    const struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return fcntl(file, F_SETLK, &lock) == 0;
}

/* Any lock of another process's in the range. */
static bool find_lock(int file, off_t start, off_t end, struct flock *lock)
{
    *lock = (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = end - start};
    return start < end && fcntl(file, F_GETLK, lock) == 0 && lock->l_type != F_UNLCK;
}

static off_t region_start(unsigned region)
{
    return region * REGION_SIZE;
}

static off_t member_start(unsigned member)
{
    return region_start(REGION_MEMBERS + member);
}

static bool lock_stake(const struct meeting *meeting, size_t stake)
{
    return set_lock(meeting->file, F_WRLCK, member_start(meeting->self), (off_t)stake + 1);
}

/* The first of the other members from `member` on, or MOST_MEMBERS. */
static unsigned next_member(int file, unsigned member, struct flock *lock)
{
    for (; find_lock(file, member_start(member), member_start(MOST_MEMBERS), lock); member++)
        if (lock->l_start == member_start(member) ||
            find_lock(file, member_start(member), member_start(member + 1), lock))
            return member;
    return MOST_MEMBERS;
}

static size_t stake_of(const struct flock *lock)
{
    return clamp((size_t)lock->l_len, 1, REGION_SIZE) - 1;
}

/* ---- What the members agree on ---- */

static off_t term_offset(enum region region, size_t value)
{
    return region_start(region) + (off_t)MIN(value, REGION_SIZE - 1);
}

static size_t term_of(const struct flock *lock)
{
    const off_t value = lock->l_start % REGION_SIZE;
    return value == REGION_SIZE - 1 ? SHARE_AUTO : (size_t)value;
}

static bool find_dissent(int file, enum region region, size_t value, struct flock *lock)
{
    const off_t own = term_offset(region, value);
    return find_lock(file, region_start(region), own, lock) ||
           find_lock(file, own + 1, region_start(region + 1), lock);
}

static int check_version(const struct meeting *meeting)
{
    struct flock lock;
    if (!find_dissent(meeting->file, REGION_VERSION, SHARE_VERSION, &lock))
        return 0;
    return error_set(EPROTO,
                     "process %d shares this device with an incompatible version of Ferry (its "
                     "sharing protocol is %zu, and this one's is %d); run them with one version",
                     lock.l_pid, term_of(&lock), SHARE_VERSION);
}

static struct size_text describe_size(size_t size)
{
    return size == SHARE_AUTO ? (struct size_text){"auto"} : size_format(size);
}

static int check_terms(const struct meeting *meeting)
{
    struct flock lock;
    const int error = check_version(meeting);
    if (error || !find_dissent(meeting->file, REGION_SIZE_OF_BUDGET, meeting->size, &lock))
        return error;
    return error_set(EINVAL,
                     "the shared budget (--share, FERRY_SHARED_BUDGET) is %s here, but %s in "
                     "process %d; all that share a device must give the same size",
                     describe_size(meeting->size).text, describe_size(term_of(&lock)).text,
                     lock.l_pid);
}

static bool lock_terms(const struct meeting *meeting)
{
    return set_lock(meeting->file, F_RDLCK, term_offset(REGION_VERSION, SHARE_VERSION), 1) &&
           set_lock(meeting->file, F_RDLCK, term_offset(REGION_SIZE_OF_BUDGET, meeting->size), 1);
}

/* The first check keeps a dissenter's lock out of the others' way. The second settles a race. */
static int take_place(struct meeting *meeting)
{
    int error = check_terms(meeting);
    if (!error && !lock_terms(meeting))
        error = error_from_errno("cannot lock a file in %s (FERRY_SHARE_DIR)", meeting->directory);
    if (error || (error = check_terms(meeting)))
        return error;
    for (meeting->self = 0; meeting->self < MOST_MEMBERS; meeting->self++)
        if (lock_stake(meeting, meeting->stake))
            return 0;
    return error_set(EUSERS, "%d processes share this device already, which is the most",
                     MOST_MEMBERS);
}

/* ---- The file ---- */

void meeting_name_directory(const char *given, char directory[PATH_MAX])
{
    /* Not $XDG_RUNTIME_DIR, which a user's services, jobs and logins need not agree on. */
    if (given && *given)
        (void)snprintf(directory, PATH_MAX, "%s", given);
    else
        (void)snprintf(directory, PATH_MAX, "/dev/shm/ferry-%u", geteuid());
}

int meeting_open_directory(const char *directory)
{
    struct stat status;
    const int opened = open(directory, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (opened < 0)
        return error_from_errno("cannot open %s (FERRY_SHARE_DIR)", directory);
    const char *flaw = fstat(opened, &status) || !S_ISDIR(status.st_mode) ? "is not a directory"
                       : status.st_uid != geteuid()           ? "belongs to another user"
                       : status.st_mode & (S_IRWXG | S_IRWXO) ? "is open to other users"
                                                              : NULL;
    if (!flaw)
        return opened;
    close(opened);
    return error_set(EACCES,
                     "%s %s, so processes cannot safely meet there; remove it, or set "
                     "FERRY_SHARE_DIR to a directory of your own with mode 700",
                     directory, flaw);
}

static int open_file(struct meeting *meeting, int flags)
{
    descriptors_fill_standard();
    const int directory = meeting_open_directory(meeting->directory);
    if (directory < 0)
        return directory;
    struct stat status;
    int error = 0;
    meeting->file =
        openat(directory, meeting->device, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (meeting->file < 0 || fstat(meeting->file, &status))
        error = error_from_errno("cannot open %s/%s", meeting->directory, meeting->device);
    else if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink > 1)
        error = error_set(EACCES, "%s/%s is not a file that Ferry made for this user; remove it",
                          meeting->directory, meeting->device);
    if (error && meeting->file >= 0)
        close(meeting->file);
    close(directory);
    return error;
}

struct file_path {
    char text[PATH_MAX + NAME_MAX + 2];
};

static struct file_path path_of(const struct meeting *meeting)
{
    struct file_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", meeting->directory, meeting->device);
    return path;
}

static int enter(struct meeting *meeting)
{
    if (mkdir(meeting->directory, 0700) && errno != EEXIST)
        return error_from_errno("cannot make %s (FERRY_SHARE_DIR)", meeting->directory);
    int error = open_file(meeting, O_RDWR | O_CREAT);
    if (!error && (error = take_place(meeting)))
        close(meeting->file);
    if (error)
        return error;
    /* Without a watcher, news only waits for the next heartbeat. */
    meeting->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    inotify_add_watch(meeting->watcher, path_of(meeting).text, IN_MODIFY | IN_CLOSE_WRITE);
    return 0;
}

static void name_file(struct meeting *meeting, const char *directory, const char *device)
{
    *meeting = (struct meeting){.watcher = -1};
    meeting_name_directory(directory, meeting->directory);
    (void)snprintf(meeting->device, sizeof meeting->device, "%s", device);
}

int meeting_join(struct meeting *meeting, const char *directory, const char *device, size_t size)
{
    name_file(meeting, directory, device);
    meeting->size = size;
    return enter(meeting);
}

/* The file stays: to delete it would part those who have opened it from those who come later. */
void meeting_leave(struct meeting *meeting)
{
    close(meeting->file);
    if (meeting->watcher >= 0)
        close(meeting->watcher);
}

void meeting_mend(struct meeting *meeting)
{
    struct stat opened;
    struct stat named;
    struct meeting mended = *meeting;
    if (fstat(meeting->file, &opened) == 0 && stat(path_of(meeting).text, &named) == 0 &&
        opened.st_dev == named.st_dev && opened.st_ino == named.st_ino) {
        /* A process loses its locks when it closes any descriptor of the file, as `cp -r` would. */
        if (!(lock_terms(meeting) && lock_stake(meeting, meeting->stake)) && !take_place(&mended))
            meeting->self = mended.self;
    } else if (enter(&mended) == 0) {
        meeting_leave(meeting);
        *meeting = mended;
    }
}

/* ---- Stakes ---- */

static size_t room_left(const struct meeting *meeting, size_t capacity)
{
    struct flock lock;
    size_t room = MIN(capacity, meeting->size);
    for (unsigned member = 0; (member = next_member(meeting->file, member, &lock)) < MOST_MEMBERS;
         member++)
        room -= MIN(room, stake_of(&lock));
    return room;
}

void meeting_lower_stake(struct meeting *meeting, size_t stake)
{
    const off_t end = member_start(meeting->self) + (off_t)stake + 1;
    (void)set_lock(meeting->file, F_UNLCK, end, member_start(meeting->self + 1) - end);
    meeting->stake = stake;
}

/* It locks, and only then counts. So of two that raise at once, at least one sees the other. */
void meeting_raise_stake(struct meeting *meeting, size_t goal, size_t capacity)
{
    const size_t before = room_left(meeting, capacity);
    const size_t tried = MIN(goal, before);
    if (tried > meeting->stake && lock_stake(meeting, tried))
        meeting_lower_stake(meeting, clamp(room_left(meeting, capacity), meeting->stake, tried));
}

/* ---- Cards ---- */

static uint64_t checksum_of(const struct card *card, unsigned member)
{
    return XXH64(card, sizeof *card, member);
}

void meeting_post(const struct meeting *meeting, const struct card *card)
{
    const struct sealed_card sealed = {*card, checksum_of(card, meeting->self)};
    (void)!pwrite(meeting->file, &sealed, sizeof sealed, (off_t)(meeting->self * sizeof sealed));
}

/* A card that is damaged, or is being written just now, leaves the one before it in force. */
static void read_card(int file, unsigned member, struct card *card)
{
    struct sealed_card sealed;
    if (pread(file, &sealed, sizeof sealed, (off_t)(member * sizeof sealed)) != sizeof sealed ||
        sealed.checksum != checksum_of(&sealed.card, member) ||
        sealed.card.activity > ACTIVITY_WAITING)
        return;
    *card = sealed.card;
    card->name[sizeof card->name - 1] = '\0';
}

void meeting_read(const struct meeting *meeting, struct board *board)
{
    struct flock lock;
    unsigned next = next_member(meeting->file, 0, &lock);
    for (unsigned member = 0; member < MOST_MEMBERS; member++) {
        struct peer *peer = &board->peers[member];
        if (peer->is_present && (member != next || peer->process != lock.l_pid))
            *peer = (struct peer){0};
        if (member != next)
            continue;
        peer->is_present = true;
        peer->process = lock.l_pid;
        peer->stake = stake_of(&lock);
        read_card(meeting->file, member, &peer->card);
        next = next_member(meeting->file, member + 1, &lock);
    }
}

int meeting_visit(const char *directory, const char *device, struct board *board, size_t *size)
{
    struct meeting meeting;
    struct flock lock;
    name_file(&meeting, directory, device);
    int error = open_file(&meeting, O_RDONLY);
    if (error)
        return error;
    *board = (struct board){0};
    if (!(error = check_version(&meeting)))
        meeting_read(&meeting, board);
    const bool has_size = find_lock(meeting.file, region_start(REGION_SIZE_OF_BUDGET),
                                    region_start(REGION_MEMBERS), &lock);
    *size = has_size ? term_of(&lock) : 0;
    meeting_leave(&meeting);
    return error;
}
