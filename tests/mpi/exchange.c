/* Two ranks trade managed buffers that kernels have written, in each way that MPI has. */
#include <ferry/ferry.h>

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST (12 << 20)

static int rank, peer;

static void check(bool is_fine, const char *what)
{
    if (is_fine)
        return;
    (void)fprintf(stderr, "rank %d: %s failed: %s\n", rank, what, ferry_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void set_on_device(char *bytes, int size, int value)
{
    check(!ferry_prefetch(bytes, (size_t)size, 0, NULL) &&
              !ferry_memset(bytes, value, (size_t)size, NULL) && !ferry_sync(),
          "a kernel");
}

static bool holds_only(const char *bytes, int size, int value)
{
    return *bytes == value && memcmp(bytes, bytes + 1, (size_t)size - 1) == 0;
}

static void send_and_receive(char *ours, char *theirs, int size)
{
    MPI_Sendrecv(ours, size, MPI_BYTE, peer, 0, theirs, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void broadcast(char *ours, char *theirs, int size)
{
    for (int root = 0; root < 2; root++)
        MPI_Bcast(root == rank ? ours : theirs, size, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void put(char *ours, char *theirs, int size)
{
    MPI_Win window;
    MPI_Win_create(theirs, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(ours, size, MPI_BYTE, peer, 0, size, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    void (*const ways[])(char *ours, char *theirs, int size) = {send_and_receive, broadcast, put};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    char *ours = ferry_malloc(LARGEST);
    char *theirs = ferry_malloc(LARGEST);
    check(ours && theirs, "an allocation");

    int round = 0;
    for (int size = LARGEST; size > 0; size /= 64) {
        for (size_t way = 0; way < sizeof ways / sizeof *ways; way++) {
            round += 2;
            set_on_device(ours, size, round + rank);
            set_on_device(theirs, size, 0);
            ways[way](ours, theirs, size);
            check(holds_only(theirs, size, round + peer), "an exchange");
        }
    }
    MPI_Finalize();
    if (rank == 0)
        puts("every byte arrived");
    return 0;
}
