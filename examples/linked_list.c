/* Pointers in managed data: the CPU links up small nodes, and a kernel reverses every list. */
#include "example.h"

#include <ferry/device.h>

#include <stdio.h>

#define LIST_LENGTH 32
#define NODE_FOOTPRINT 64 /* the least that an allocation takes */

struct node {
    struct node *next;
    uint64_t value;
};

struct reverse_args {
    struct node **heads;
    size_t lists;
    uint64_t *total;
};

FERRY_KERNEL(reverse_and_sum, struct reverse_args, view, args)
{
    FERRY_FOR_EACH(view, list, args.lists) {
        uint64_t sum = 0;
        struct node *reversed = NULL;
        struct node *node = FERRY_LOAD(view, &args.heads[list]);
        while (node) {
            struct node *next = FERRY_LOAD(view, &node->next);
            sum += FERRY_LOAD(view, &node->value);
            FERRY_STORE(view, &node->next, reversed);
            reversed = node;
            node = next;
        }
        FERRY_STORE(view, &args.heads[list], reversed);
        ferry_atomic_add_u64(view, args.total, sum);
    }
}

/* The values count down to `first`, so the reversed list counts up from it. */
static struct node *new_list(uint64_t first)
{
    struct node *head = NULL;
    for (uint64_t value = first; value < first + LIST_LENGTH; value++) {
        struct node *node = (struct node *)example_alloc(sizeof *node);
        node->next = head;
        node->value = value;
        head = node;
    }
    return head;
}

static bool counts_up(const struct node *node, uint64_t first)
{
    uint64_t value = first;
    for (; node && node->value == value; node = node->next)
        value++;
    return !node && value == first + LIST_LENGTH;
}

static void free_list(struct node *node)
{
    while (node) {
        struct node *next = node->next;
        example_check(ferry_free(node));
        node = next;
    }
}

int main(void)
{
    const size_t lists = example_oversubscribe() / NODE_FOOTPRINT / LIST_LENGTH;
    const size_t nodes = lists * LIST_LENGTH;
    struct node **heads = (struct node **)example_array("heads", lists * sizeof(struct node *));
    uint64_t *total = (uint64_t *)example_array("total", sizeof *total);
    for (size_t list = 0; list < lists; list++)
        heads[list] = new_list(list * LIST_LENGTH);
    *total = 0;

    const struct reverse_args args = {heads, lists, total};
    example_check(ferry_launch(&reverse_and_sum, lists, &args, NULL));
    example_check(ferry_sync());

    size_t wrong = *total != nodes * (nodes - 1) / 2;
    for (size_t list = 0; list < lists; list++)
        wrong += !counts_up(heads[list], list * LIST_LENGTH);
    printf("Reversed and summed %zu lists of %d nodes.\n", lists, LIST_LENGTH);
    const int status = example_report(lists + 1, wrong);

    for (size_t list = 0; list < lists; list++)
        free_list(heads[list]);
    example_check(ferry_free(heads));
    example_check(ferry_free(total));
    return status;
}
