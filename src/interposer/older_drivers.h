/* Stand-ins for what the interposer asks of newer drivers. The program is never handed these. */
#ifndef INTERPOSER_OLDER_DRIVERS_H
#define INTERPOSER_OLDER_DRIVERS_H

#include "interposer/driver.h"

void older_drivers_fill_gaps(struct driver *found);

#endif
