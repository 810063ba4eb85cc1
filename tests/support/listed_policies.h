/* Every policy and preset, as `ferry policies` lists them. For C and C++. */
#ifndef SUPPORT_LISTED_POLICIES_H
#define SUPPORT_LISTED_POLICIES_H

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

/*
 * For a program two folders down in the build. `visit` gets a name for ferry_configure, such as
 * "evict", and a value. Returns how many there were.
 */
static inline int visit_listed_policies(void (*visit)(const char *setting, const char *policy))
{
    char command[128], line[512], setting[32] = "", policy[64];
    int count = 0;
    (void)snprintf(command, sizeof command,
                   "\"$(dirname \"$(readlink /proc/%d/exe)\")/../../src/cli/ferry\" policies",
                   (int)getpid());
    FILE *list = popen(command, "r"); /* NOLINT(cert-env33-c): a fixed command */
    while (list && fgets(line, sizeof line, list)) {
        if (sscanf(line, "FERRY_%31[A-Z]", setting) == 1) {
            for (char *letter = setting; *letter; letter++)
                *letter = (char)tolower(*letter);
        } else if (line[0] == ' ' && line[2] != ' ' && sscanf(line, "%63s", policy) == 1) {
            visit(setting, policy);
            count++;
        }
    }
    return list && pclose(list) == 0 ? count : 0;
}

#endif
