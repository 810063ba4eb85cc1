/* Tells a space that groups a number's digits, as in 1 234, from one that separates fields. */
#ifndef THOUSANDS_H
#define THOUSANDS_H

#include <stdbool.h>

enum spaces {
    SPACES_UNSEEN,   /* the line does not show what a space in a cell means */
    SPACES_GROUP,    /* "1 234<tab>5": the first two cells are whole numbers, one of them grouped */
    SPACES_SEPARATE, /* "1 2<tab>5": one of these cells holds two numbers */
};

enum spaces thousands_judge_spaces(const char *line);

/* Turns no-break spaces into plain ones, except those that group digits. */
void thousands_blank_padding(char *line);

/* Whether the digits that end here go on after a space of any kind, as a group of three. */
bool thousands_follow(const char *end);

#endif
