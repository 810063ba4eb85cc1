/* FERRY_TRUST_ARGUMENTS: what a copy may overtake, what it must wait for, and the check. */
#include "interposer/blas/model.h"
#include "interposer/support/kernels.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define TRUSTING ROOMY, .setting = "FERRY_TRUST_ARGUMENTS=on"
#define CHECKING ROOMY, .setting = "FERRY_TRUST_ARGUMENTS=check"

struct settled {
    struct model model;
    size_t on_host; /* a layer */
};

static struct settled settle(void)
{
    struct model model = new_model(2 * MIB);
    model.handle.stream = new_stream();
    pass(&model, PROMPT);
    const size_t on_host = layer_on_host(&model);
    return (struct settled){model, on_host};
}

/* A kernel without parameters would be taken to write everything. */
static void hold_up(CUstream stream)
{
    static struct test_kernel holder = {"hold", NULL, {sizeof(int)}};
    holder.run = kernel_spin.run;
    require_ok(cuLaunchKernel(gpu_load(&holder), 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&(int){0}},
                              NULL));
}

/* Without the interposer, which would make the stream wait. */
static uint32_t first_word_of(const void *copy)
{
    uint32_t word;
    test_driver_read(&word, (uintptr_t)copy, sizeof word);
    return word;
}

static void a_copy_overtakes_a_kernel_that_cannot_write_its_input(void)
{
    struct settled settled = settle();
    struct model *model = &settled.model;
    const uint32_t expected = 12345;
    require_ok(cuMemsetD32Async((CUdeviceptr)layer(model, settled.on_host), expected, 1,
                                model->handle.stream));
    apply(model, 0, PROMPT);
    hold_up(model->handle.stream);
    apply(model, settled.on_host, PROMPT);
    while (first_word_of(model->handle.a) != expected)
        sched_yield();
    gpu_release_spinner();
    require_output_of(model, settled.on_host);
}

/* The write is late, and its argument is `lead` layers before the one that is then used. */
static void write_then_apply(size_t lead, bool is_elsewhere)
{
    struct settled settled = settle();
    struct model *model = &settled.model;
    CUstream stream = is_elsewhere ? new_stream() : model->handle.stream;
    CUevent written;
    require_ok(cuEventCreate(&written, CU_EVENT_DISABLE_TIMING));
    hold_up(stream);
    launch_add((uint32_t *)layer(model, settled.on_host - lead), (lead + 1) * LAYER_BYTES, 1,
               stream);
    require_ok(cuEventRecord(written, stream));
    require_ok(cuStreamWaitEvent(model->handle.stream, written, 0));
    apply(model, settled.on_host, PROMPT);
    /* Time enough for a copy that does not wait. */
    usleep(50 * 1000);
    gpu_release_spinner();
    require_output_of(model, settled.on_host);
}

static void a_copy_waits_for_a_kernel_that_is_given_its_input(void)
{
    write_then_apply(0, false);
}

static void a_copy_waits_for_a_kernel_that_is_given_an_earlier_address(void)
{
    write_then_apply(3, false);
}

static void a_copy_waits_for_a_writer_on_another_stream(void)
{
    write_then_apply(0, true);
}

static void write_a_layer_back(const void *parameters)
{
    test_driver_write(*(const CUdeviceptr *)parameters - LAYER_BYTES, &(uint32_t){777},
                      sizeof(uint32_t));
}

static void a_copy_waits_for_a_kernel_that_works_backwards_from_a_later_address(void)
{
    static const struct test_kernel body = {"back", write_a_layer_back, {sizeof(CUdeviceptr)}};
    struct settled settled = settle();
    struct model *model = &settled.model;
    require(settled.on_host < LAYERS - 1);
    const uint32_t *later = layer(model, settled.on_host + 1);
    apply(model, 0, PROMPT);
    hold_up(model->handle.stream);
    require_ok(cuLaunchKernel(gpu_load(&body), 1, 1, 1, 1, 1, 1, 0, model->handle.stream,
                              (void *[]){&later}, NULL));
    apply(model, settled.on_host, PROMPT);
    usleep(50 * 1000);
    gpu_release_spinner();
    require_output_of(model, settled.on_host);
}

static void copies_that_fill_the_ring_wait_for_the_products_before_them(void)
{
    struct settled settled = settle();
    struct model models[6];
    for (size_t turn = 0; turn < LENGTH(models); turn++) {
        models[turn] = settled.model;
        models[turn].output = new_managed(2 * MIB);
        apply(&models[turn], 0, PROMPT);
        require_ok(cuCtxSynchronize());
    }
    hold_up(settled.model.handle.stream);
    for (size_t turn = 0; turn < LENGTH(models); turn++)
        apply(&models[turn], LAYERS - 1 - turn, PROMPT);
    gpu_release_spinner();
    for (size_t turn = 0; turn < LENGTH(models); turn++)
        require_output_of(&models[turn], LAYERS - 1 - turn);
}

static void any_order_of_products_and_edits_is_exact(void)
{
    struct settled settled = settle();
    struct model *model = &settled.model;
    CUstream stream = model->handle.stream;
    unsigned seed = 1;
    for (int turn = 0; turn < 40; turn++) {
        const size_t index = (size_t)rand_r(&seed) % LAYERS;
        uint32_t *weights = (uint32_t *)layer(model, index);
        const int edit = rand_r(&seed) % 5;
        if (edit == 0)
            weights[turn] += 1;
        apply(model, (size_t)rand_r(&seed) % LAYERS, PROMPT);
        if (edit == 1)
            launch_add(weights, LAYER_BYTES, 1, stream);
        else if (edit == 2)
            require_ok(cuMemsetD32Async((CUdeviceptr)weights, (unsigned)turn, 99, stream));
        else if (edit == 3)
            require_ok(cuMemcpyAsync((CUdeviceptr)weights, (CUdeviceptr)model->input, MIB, stream));
        apply(model, index, PROMPT);
        require_output_of(model, index);
    }
}

static void the_check_fails_a_product_whose_input_changed_through_a_stored_pointer(void)
{
    struct settled settled = settle();
    struct model *model = &settled.model;
    struct link *inside = (struct link *)layer(model, settled.on_host);
    struct link *head = new_managed(sizeof *head);
    const struct link last = {NULL, 1};
    *head = (struct link){inside, 0};
    require_ok(cuMemcpyHtoD((CUdeviceptr)inside, &last, sizeof last));
    apply(model, settled.on_host, PROMPT);
    require_ok(cuCtxSynchronize());
    require_ok(cuLaunchKernel(kernels.follow, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&head}, NULL));
    require(cublasSgemm_v2(&model->handle, 1, 0, M, PROMPT, K, NULL, inside, K, model->input, K,
                           NULL, model->output, M) != 0);
}

static void the_check_passes_a_program_that_keeps_the_promise(void)
{
    struct settled settled = settle();
    struct model *model = &settled.model;
    uint32_t *weights = (uint32_t *)layer(model, settled.on_host);
    for (int turn = 0; turn < 4; turn++) {
        if (turn % 2)
            launch_add(weights, LAYER_BYTES, 1, model->handle.stream);
        else
            require_ok(cuMemcpyHtoD((CUdeviceptr)weights, &turn, sizeof turn));
        apply(model, settled.on_host, PROMPT);
        require_output_of(model, settled.on_host);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_copy_overtakes_a_kernel_that_cannot_write_its_input), TRUSTING},
        {SCENARIO(a_copy_waits_for_a_kernel_that_is_given_its_input), TRUSTING},
        {SCENARIO(a_copy_waits_for_a_kernel_that_is_given_an_earlier_address), TRUSTING},
        {SCENARIO(a_copy_waits_for_a_writer_on_another_stream), TRUSTING},
        {SCENARIO(a_copy_waits_for_a_kernel_that_works_backwards_from_a_later_address), TRUSTING},
        {SCENARIO(copies_that_fill_the_ring_wait_for_the_products_before_them), TRUSTING},
        {SCENARIO(any_order_of_products_and_edits_is_exact), TRUSTING},
        {SCENARIO(the_check_fails_a_product_whose_input_changed_through_a_stored_pointer), CHECKING,
         .message = "the promise of --trust-arguments is broken"},
        {SCENARIO(the_check_passes_a_program_that_keeps_the_promise), CHECKING},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
