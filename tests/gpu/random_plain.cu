// The random test of plain work, on a GPU with the real cuBLAS. Run it under `ferry run`, and give
// it the number of threads. It asks for no managed memory.
#include "../support/random_plain.h"
#include "common.cuh"

#include <cublas_v2.h>

struct queue {
    cudaStream_t stream;
    cublasHandle_t handle;
};

namespace
{

constexpr uint64_t OPERATIONS = 50;

__global__ void mix(mixing job)
{
    uint32_t *to = job.to ? job.to : *job.stored;
    const volatile uint32_t *from = job.from ? job.from : *job.stored;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < job.count;
         i += size_t(gridDim.x) * blockDim.x) {
        uint32_t word = to[i] * 5 + job.seed;
        for (uint32_t pass = 0; pass < job.passes; pass++)
            word += from[i];
        to[i] = word;
    }
}

} // namespace

queue *queue_create()
{
    static thread_local queue created;
    const bool failed = cudaStreamCreateWithFlags(&created.stream, cudaStreamNonBlocking) ||
                        cublasCreate(&created.handle) ||
                        cublasSetStream(created.handle, created.stream);
    return failed ? nullptr : &created;
}

void *queue_stream(const queue *queue)
{
    return queue->stream;
}

bool queue_wait(queue *queue)
{
    return !cudaStreamSynchronize(queue->stream);
}

bool queue_mix(queue *queue, mixing job)
{
    mix<<<256, 256, 0, queue->stream>>>(job);
    return !cudaGetLastError();
}

// Of signed bytes, so that any words give an exact result.
bool queue_multiply(queue *queue, multiplying job)
{
    const int32_t one = 1, zero = 0;
    const int length = job.k * int(sizeof(uint32_t));
    return !cublasGemmEx(queue->handle, CUBLAS_OP_T, CUBLAS_OP_N, job.m, job.n, length, &one, job.a,
                         CUDA_R_8I, length, job.b, CUDA_R_8I, length, &zero, job.c, CUDA_R_32I,
                         job.m, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT);
}

void predict_product(multiplying job)
{
    const size_t length = job.k * sizeof(uint32_t);
    const auto *a = reinterpret_cast<const int8_t *>(job.a);
    const auto *b = reinterpret_cast<const int8_t *>(job.b);
    for (int column = 0; column < job.n; column++) {
        for (int row = 0; row < job.m; row++) {
            int32_t sum = 0;
            for (size_t index = 0; index < length; index++)
                sum += a[row * length + index] * b[column * length + index];
            job.c[column * job.m + row] = uint32_t(sum);
        }
    }
}

bool queue_copy(queue *queue, void *to, const void *from, size_t size)
{
    return !cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, queue->stream);
}

bool queue_fill(queue *queue, void *to, uint8_t byte, size_t size)
{
    return !cudaMemsetAsync(to, byte, size, queue->stream);
}

int main(int argc, char **argv)
{
    require_gpu();
    random_plain_run(argc > 1 ? strtoul(argv[1], nullptr, 10) : 1, OPERATIONS);
}
