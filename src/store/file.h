/* The files that the store reads and writes. store_sync and store_detach serve both kinds. */
#ifndef STORE_FILE_H
#define STORE_FILE_H

#include "store/twins.h"

#include <pthread.h>

struct store_file {
    int buffered;
    int direct; /* the same file with O_DIRECT, or -1; an attached file has one number for both */
    bool writable;
    bool may_grow;
    uint64_t length;
    struct twins twins;
    pthread_mutex_t syncing; /* held until a failure is noted, since only one caller is told */
    int sync_error;
    char name[ERROR_MESSAGE_SIZE - 128]; /* leaves room in a message for the cause */
};

int file_open(const char *path, bool writable, const struct store_config *config,
              struct store_file **file);
/* A file with no name, which disappears with its last descriptor. */
int file_create_spill(const char *directory, unsigned disabled, struct store_file **file);

/* After O_DIRECT has refused a transfer: makes sure that `buffered` lives up to its name. */
void file_allow_buffering(const struct store_file *file);

/* Whether a write that ends there would grow a file that someone has truncated. */
bool file_would_regrow(const struct store_file *file, uint64_t end);

#endif
