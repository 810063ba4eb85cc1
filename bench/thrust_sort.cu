// Sorts 64 MiB with Thrust, and fails unless the result is right. It knows nothing of Ferry.
#include <thrust/device_vector.h>
#include <thrust/equal.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

constexpr unsigned COUNT = 1 << 24;

// The factor is odd, so each number comes once.
struct shuffled {
    __device__ unsigned operator()(unsigned index) const
    {
        return index * 2654435761U % COUNT;
    }
};

int main() // NOLINT(bugprone-exception-escape): an error should end the program
{
    thrust::device_vector<unsigned> keys(COUNT);
    thrust::tabulate(keys.begin(), keys.end(), shuffled());
    thrust::sort(keys.begin(), keys.end());
    return !thrust::equal(keys.begin(), keys.end(), thrust::counting_iterator<unsigned>(0));
}
