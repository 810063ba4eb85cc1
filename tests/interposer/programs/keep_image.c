/* Stands in for cudart, which gives up on the test driver, and keeps the image that it would load.
 */
void *registered_image;

void **__cudaRegisterFatBinary(void *image)
{
    registered_image = image;
    return &registered_image;
}

static void do_nothing(void)
{
}

#define IGNORE(name) void name(void) __attribute__((alias("do_nothing")));
IGNORE(__cudaRegisterFatBinaryEnd)
IGNORE(__cudaRegisterFunction)
IGNORE(__cudaUnregisterFatBinary)
IGNORE(__cudaPopCallConfiguration)
IGNORE(__cudaGetKernel)
IGNORE(__cudaLaunchKernel)
IGNORE(__cudaInitModule)
