/* Kernels' parameters, as read from what nvcc builds of programs/parameters.cu, and from PTX. */
#include "interposer/driver.h"
#include "interposer/layouts.h"
#include "interposer/support/process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char *const images[] = {"parameters.ptx", "parameters.cubin", "parameters.small-ptx",
                                     "parameters.small-cubin"};

dlsym_function *driver_real_dlsym(void)
{
    return dlsym;
}

/* Each parameter as "offset+size". */
static void assert_layout(struct bytes image, const char *name, const char *expected)
{
    char text[256] = "";
    const struct layout *layout;
    struct catalog *catalog = catalog_create();
    catalog_add_image(catalog, image);
    const bool is_found = catalog_find(catalog, name, &layout);
    for (size_t index = 0; layout && index < layout->count; index++)
        (void)snprintf(strchr(text, '\0'), 16, "%s%u+%u", index ? " " : "",
                       layout->parameters[index].offset, layout->parameters[index].size);
    assert_string_equal(layout ? text : is_found ? "unknown" : "absent", expected);
    catalog_destroy(catalog);
}

static void assert_kernels_of(const char *name)
{
    const struct bytes image = bytes_map_file(compiled_image(name).text);
    assert_layout(image, "add", "0+8 8+8 16+4");
    assert_layout(image, "none", "");
    assert_layout(image, "mixed", "0+1 8+8 16+2 32+16 48+1");
    assert_layout(image, "large", "0+3001 3008+8");
    assert_layout(image, "ad", "absent");
    bytes_unmap_file(image);
}

CASE(a_cubin_describes_its_kernels)
{
    assert_kernels_of("parameters.cubin");
}

CASE(every_kind_of_image_says_the_same)
{
    for (size_t index = 0; index < LENGTH(images); index++) {
        assert_kernels_of(images[index]);
        const struct bytes image = bytes_map_file(compiled_image(images[index]).text);
        assert_layout(image, "huge", "0+4 4+20000 20008+8");
        bytes_unmap_file(image);
    }
}

static void assert_ptx_layout(const char *ptx, const char *expected)
{
    assert_layout((struct bytes){ptx, strlen(ptx)}, "k", expected);
}

CASE(ptx_may_be_written_by_hand)
{
    assert_ptx_layout(".entry k { ret; }", "");
    assert_ptx_layout("// .entry k(.param .u8 a)\r\n.entry\tk(\r\n.param .u64 a /* , */\r\n)",
                      "0+8");
    assert_ptx_layout(".entry k(.param .u8 a, .param .u64 .ptr .global .align 64 b)", "0+1 8+8");
    assert_ptx_layout(".entry k(.param .u8 a, .param .f32 b[2][0x3])", "0+1 4+24");
    assert_ptx_layout(".func k(.param .u64 a) { ret; }", "absent");
}

CASE(what_cannot_be_read_is_unknown)
{
    assert_ptx_layout(".entry k(.param .texref a)", "unknown");
    assert_ptx_layout(".entry k(.param .b8 a[])", "unknown");
    assert_ptx_layout(".entry k(.param .b8 a[4294967304])", "unknown");
    assert_ptx_layout(".entry k(.param .u64 a,", "unknown");
    assert_ptx_layout(".entry k(.param .u64 a) {} .entry k(.param .u32 a) {}", "unknown");
}

static void assert_within_bounds(struct bytes image)
{
    const struct layout *layout;
    struct catalog *catalog = catalog_create();
    catalog_add_image(catalog, image);
    (void)catalog_find(catalog, "mixed", &layout);
    for (size_t index = 0; layout && index < layout->count; index++)
        assert_in_range(layout->parameters[index].offset + layout->parameters[index].size, 1,
                        layout->size);
    catalog_destroy(catalog);
}

CASE(damaged_images_are_read_within_their_bounds)
{
    for (size_t index = 0; index < LENGTH(images); index++) {
        const struct bytes image = bytes_map_file(compiled_image(images[index]).text);
        for (size_t at = 1; at < image.size; at += 1 + image.size / 500) {
            char *whole = memcpy(malloc(image.size), image.start, image.size);
            char *cut = memcpy(malloc(at), image.start, at);
            whole[at] = (char)(whole[at] ^ 1 << at % 8);
            assert_within_bounds((struct bytes){whole, image.size});
            assert_within_bounds((struct bytes){cut, at});
            free(whole);
            free(cut);
        }
        bytes_unmap_file(image);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cubin_describes_its_kernels),
        cmocka_unit_test(every_kind_of_image_says_the_same),
        cmocka_unit_test(ptx_may_be_written_by_hand),
        cmocka_unit_test(what_cannot_be_read_is_unknown),
        cmocka_unit_test(damaged_images_are_read_within_their_bounds),
    };
    return RUN_TESTS(tests);
}
