/* The meeting place, with real processes and no device. */
#include "base/os.h"
#include "share/meeting.h"
#include "share/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "device"
#define SIZE (64 * MIB)
#define RACERS 4

static struct meeting meeting;
static struct board board;
static struct common {
    _Atomic unsigned ready;
    _Atomic size_t held[RACERS];
    _Atomic uint64_t raises;
} * common;

static int join(size_t size)
{
    return meeting_join(&meeting, scratch_directory, DEVICE, size);
}

static void hold(size_t stake)
{
    require(join(SIZE) == 0);
    meeting_raise_stake(&meeting, stake, SIZE);
    meeting_post(&meeting, &(struct card){.wanted = stake, .name = "holder"});
}

/* A member that then does nothing but mend. */
static pid_t start_holder(size_t stake)
{
    const unsigned ready = common->ready;
    const pid_t child = scratch_fork();
    if (!child) {
        hold(stake);
        for (common->ready++;; sleep_ns(10 * MILLISECOND))
            meeting_mend(&meeting);
    }
    wait_until(common->ready != ready);
    return child;
}

static size_t all_that_is_left(void)
{
    meeting_raise_stake(&meeting, SIZE_MAX, SIZE_MAX);
    const size_t stake = meeting.stake;
    meeting_lower_stake(&meeting, 0);
    return stake;
}

CASE(a_stopped_member_keeps_its_stake_and_a_killed_one_does_not)
{
    const pid_t holder = start_holder(40 * MIB);
    assert_ok(join(SIZE));
    scratch_signal(holder, SIGSTOP);
    meeting_read(&meeting, &board);
    assert_int_equal(board.peers[0].process, holder);
    assert_int_equal(board.peers[0].stake, 40 * MIB);
    assert_string_equal(board.peers[0].card.name, "holder");
    assert_int_equal(all_that_is_left(), 24 * MIB);

    scratch_signal(holder, SIGKILL);
    meeting_read(&meeting, &board);
    assert_false(board.peers[0].is_present);
    assert_int_equal(all_that_is_left(), SIZE);
    meeting_leave(&meeting);
}

CASE(neither_a_forked_child_nor_a_new_program_keeps_a_stake)
{
    int pipe_ends[2];
    assert_int_equal(pipe(pipe_ends), 0);
    const unsigned ready = common->ready;
    if (!scratch_fork()) {
        hold(SIZE);
        dup2(pipe_ends[0], STDIN_FILENO);
        close(pipe_ends[1]);
        common->ready++;
        /* The child lasts until the pipe is closed. */
        if (fork() == 0)
            _exit((int)read(STDIN_FILENO, &(char){0}, 1));
        execlp("sleep", "sleep", "60", NULL);
        _exit(EXIT_FAILURE);
    }
    wait_until(common->ready != ready);
    assert_ok(join(SIZE));
    wait_until(all_that_is_left() == SIZE);
    meeting_leave(&meeting);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
}

static pid_t start_racer(unsigned index, unsigned seed)
{
    const pid_t child = scratch_fork();
    if (child)
        return child;
    for (require(join(SIZE) == 0);; common->raises++) {
        meeting_raise_stake(&meeting, (size_t)rand_r(&seed) % SIZE, SIZE);
        common->held[index] = meeting.stake;
        meeting_post(&meeting, &(struct card){.wanted = meeting.stake});
        common->held[index] = meeting.stake * (size_t)(rand_r(&seed) % 2) / 2;
        meeting_lower_stake(&meeting, common->held[index]);
    }
}

CASE(stakes_fit_wherever_their_members_are_stopped_or_killed)
{
    pid_t racers[RACERS];
    unsigned seed = 1;
    for (unsigned index = 0; index < RACERS; index++)
        racers[index] = start_racer(index, index);
    for (int round = 0; round < 60; round++) {
        const unsigned victim = (unsigned)rand_r(&seed) % RACERS;
        size_t total = 0;
        /* The others are not held up by one that is stopped. */
        scratch_signal(racers[victim], SIGSTOP);
        const uint64_t raises = common->raises;
        wait_until(common->raises > raises + 10);
        for (unsigned index = 0; index < RACERS; index++) {
            if (index != victim)
                scratch_signal(racers[index], SIGSTOP);
            total += common->held[index];
        }
        assert_in_range(total, 0, SIZE);

        if (round % 4 == 0) {
            scratch_signal(racers[victim], SIGKILL);
            common->held[victim] = 0;
            racers[victim] = start_racer(victim, (unsigned)round);
        }
        for (unsigned index = 0; index < RACERS; index++)
            kill(racers[index], SIGCONT);
    }
}

CASE(another_size_is_refused_until_its_members_have_gone)
{
    const pid_t holder = start_holder(0);
    assert_fails(join(SIZE / 2), EINVAL, "is 32 MiB here, but 64 MiB in process");
    assert_fails(join(SHARE_AUTO), EINVAL, "is auto here, but 64 MiB in process");
    assert_ok(meeting_join(&meeting, scratch_directory, "another device", SIZE / 2));
    meeting_leave(&meeting);
    scratch_signal(holder, SIGKILL);
    assert_ok(join(SIZE / 2));
    meeting_leave(&meeting);
}

CASE(another_version_is_refused)
{
    assert_ok(join(SIZE));
    meeting_leave(&meeting);
    const unsigned ready = common->ready;
    if (!scratch_fork()) {
        const struct flock lock = {.l_type = F_RDLCK, .l_start = SHARE_VERSION + 1, .l_len = 1};
        require(fcntl(open(scratch_path(DEVICE).text, O_RDONLY), F_SETLK, &lock) == 0);
        common->ready++;
        pause();
    }
    wait_until(common->ready != ready);
    assert_fails(join(SIZE), EPROTO, "incompatible version of Ferry");
    assert_fails(meeting_visit(scratch_directory, DEVICE, &board, &(size_t){0}), EPROTO,
                 "incompatible version of Ferry");
}

CASE(one_member_too_many_is_refused)
{
    for (int member = 0; member < MOST_MEMBERS; member++)
        start_holder(MIB);
    assert_fails(join(SIZE), EUSERS, "64 processes share this device already");
}

CASE(damage_changes_no_stake_and_no_card)
{
    start_holder(40 * MIB);
    assert_ok(join(SIZE));
    meeting_read(&meeting, &board);
    const struct card card = board.peers[0].card;
    unsigned char bytes[sizeof card + sizeof(uint64_t)];
    assert_int_equal(pread(meeting.file, bytes, sizeof bytes, 0), sizeof bytes);

    for (size_t at = 0; at < 2 * sizeof bytes; at++) {
        bytes[at / 2] ^= 0x41;
        assert_int_equal(pwrite(meeting.file, bytes, sizeof bytes, 0), sizeof bytes);
        if (at % 2)
            assert_int_equal(ftruncate(meeting.file, (off_t)at / 2), 0);
        meeting_read(&meeting, &board);
        assert_memory_equal(&board.peers[0].card, &card, sizeof card);
        assert_int_equal(all_that_is_left(), 24 * MIB);
    }
    meeting_leave(&meeting);
}

static size_t stake_seen_by_a_visitor(void)
{
    size_t size;
    return meeting_visit(scratch_directory, DEVICE, &board, &size) ? 0 : board.peers[0].stake;
}

CASE(a_member_comes_back_after_the_place_is_deleted)
{
    const pid_t holder = start_holder(40 * MIB);
    scratch_signal(holder, SIGSTOP);
    assert_int_equal(unlink(scratch_path(DEVICE).text) || rmdir(scratch_directory), 0);
    kill(holder, SIGCONT);
    wait_until(stake_seen_by_a_visitor() == 40 * MIB);
    assert_int_equal(board.peers[0].process, holder);
}

CASE(a_member_comes_back_after_its_program_has_closed_the_file)
{
    hold(40 * MIB);
    close(open(scratch_path(DEVICE).text, O_RDONLY));
    start_holder(8 * MIB);
    meeting_mend(&meeting);
    assert_int_equal(meeting.self, 1);
    if (!scratch_fork()) {
        require(join(SIZE) == 0);
        common->held[0] = all_that_is_left();
        common->ready = 0;
        pause();
    }
    wait_until(common->ready == 0);
    assert_int_equal(common->held[0], 16 * MIB);
    meeting_leave(&meeting);
}

CASE(a_place_that_others_could_reach_is_refused)
{
    assert_int_equal(symlink(".", scratch_directory), 0);
    assert_fails(join(SIZE), EACCES, "is not a directory");
    assert_int_equal(unlink(scratch_directory) || mkdir(scratch_directory, 0700), 0);
    assert_int_equal(chmod(scratch_directory, 0770), 0);
    assert_fails(join(SIZE), EACCES, "is open to other users");
    assert_int_equal(chmod(scratch_directory, 0700), 0);

    const struct scratch_path file = scratch_path(DEVICE);
    const struct scratch_path other = scratch_path("other");
    close(creat(other.text, 0600));
    assert_int_equal(symlink(other.text, file.text), 0);
    assert_fails(join(SIZE), ELOOP, "cannot open");
    assert_int_equal(unlink(file.text) || link(other.text, file.text), 0);
    assert_fails(join(SIZE), EACCES, "is not a file that Ferry made");
    assert_int_equal(unlink(file.text) || mkfifo(file.text, 0600), 0);
    assert_fails(join(SIZE), EACCES, "is not a file that Ferry made");
    assert_fails(meeting_visit(scratch_directory, DEVICE, &board, &(size_t){0}), EACCES,
                 "is not a file that Ferry made");
}

/* The program is linked so that Ferry's geteuid comes here, since a test cannot give files away. */
static uid_t user_offset;
uid_t __real_geteuid(void);

uid_t __wrap_geteuid(void)
{
    return __real_geteuid() + user_offset;
}

CASE(a_place_that_another_user_made_is_refused)
{
    assert_ok(join(SIZE));
    meeting_leave(&meeting);
    user_offset = 1;
    const int error = join(SIZE);
    user_offset = 0;
    assert_fails(error, EACCES, "belongs to another user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHARE_TEST(a_stopped_member_keeps_its_stake_and_a_killed_one_does_not),
        SHARE_TEST(neither_a_forked_child_nor_a_new_program_keeps_a_stake),
        SHARE_TEST(stakes_fit_wherever_their_members_are_stopped_or_killed),
        SHARE_TEST(another_size_is_refused_until_its_members_have_gone),
        SHARE_TEST(another_version_is_refused),
        SHARE_TEST(one_member_too_many_is_refused),
        SHARE_TEST(damage_changes_no_stake_and_no_card),
        SHARE_TEST(a_member_comes_back_after_the_place_is_deleted),
        SHARE_TEST(a_member_comes_back_after_its_program_has_closed_the_file),
        SHARE_TEST(a_place_that_others_could_reach_is_refused),
        SHARE_TEST(a_place_that_another_user_made_is_refused),
    };
    common = scratch_shared_memory(sizeof *common);
    return RUN_TESTS(tests);
}
