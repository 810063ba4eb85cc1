// Standard containers: the CPU uses them as ever, and a kernel works on their data.
#include "example.h"

#include <ferry/allocator.hpp>
#include <ferry/device.h>

#include <cstdio>
#include <numeric>
#include <vector>

struct square_args {
    const uint64_t *numbers;
    uint64_t *squares;
    size_t count;
};

FERRY_KERNEL(square, square_args, view, args)
{
    const ferry::array<const uint64_t> numbers(view, args.numbers);
    const ferry::array<uint64_t> squares(view, args.squares);
    FERRY_FOR_EACH(view, i, args.count) {
        const uint64_t number = numbers[i];
        squares[i] = number * number;
    }
}

static int square_numbers(size_t count)
{
    // Either kind will do: the allocator is part of the type, and the resource is not.
    std::vector<uint64_t, ferry::allocator<uint64_t>> numbers(count);
    std::pmr::vector<uint64_t> squares(count, ferry::memory_resource());
    example_check(ferry_set_label(numbers.data(), "numbers"));
    example_check(ferry_set_label(squares.data(), "squares"));
    std::iota(numbers.begin(), numbers.end(), uint64_t{1});

    const square_args args = {numbers.data(), squares.data(), count};
    example_check(ferry_launch(&square, count, &args, nullptr));
    example_check(ferry_sync());

    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += squares[i] != (i + 1) * (i + 1);
    std::printf("Squared a std::vector of %zu numbers into a std::pmr::vector.\n", count);
    return example_report(count, wrong);
}

int main()
{
    try {
        return square_numbers(example_oversubscribe() / 2 / sizeof(uint64_t));
    } catch (const std::bad_alloc &) {
        (void)std::fprintf(stderr, "std-vector: %s\n", ferry_last_error());
        return 1;
    }
}
