// Compiles a kernel, launches it and checks the result. Its argument names the device.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <wavelift.h>

static const char source[] = "kernel %add(sum: ptr.global, a: ptr.global, b: f32) {\n"
                             "    i = workitem_id.x\n"
                             "    x = load.f32 a[i]\n"
                             "    total = fadd x, b\n"
                             "    store total, sum[i]\n"
                             "    return\n"
                             "}\n";

static void check(wavelift_error *error) {
    if (error) {
        fprintf(stderr, "error: %s\n", error->text);
        wavelift_error_free(error);
        exit(1);
    }
}

int main(int argc, char **argv) {
    wavelift_device *device;
    check(wavelift_device_open(argc > 1 ? argv[1] : "sim", &device));
    const char *target = wavelift_device_target(device);

    wavelift_code_object *object;
    check(wavelift_compile(source, strlen(source), target, NULL, &object));
    printf("%s uses %u VGPRs on %s\n", object->kernels[0].name, object->kernels[0].vgprs, target);

    wavelift_kernel *kernel;
    check(wavelift_kernel_load(device, object->bytes, object->size, "add", &kernel));
    wavelift_code_object_free(object);

    float numbers[] = {1, 2, 3};
    wavelift_buffer *a, *sum;
    check(wavelift_buffer_new(device, sizeof numbers, &a));
    check(wavelift_buffer_new(device, sizeof numbers, &sum));
    check(wavelift_buffer_write(a, 0, numbers, sizeof numbers));

    struct {
        uint64_t sum, a;
        float b;
    } arguments = {wavelift_buffer_address(sum), wavelift_buffer_address(a), 10};
    wavelift_launch launch = {.grid = {1, 1, 1}, .block = {3, 1, 1}};
    check(wavelift_kernel_launch(kernel, launch, &arguments, sizeof arguments));
    check(wavelift_buffer_read(sum, 0, numbers, sizeof numbers));
    printf("%g %g %g\n", numbers[0], numbers[1], numbers[2]);

    wavelift_buffer_free(a);
    wavelift_buffer_free(sum);
    wavelift_kernel_free(kernel);
    wavelift_device_free(device);
    return numbers[0] == 11 && numbers[1] == 12 && numbers[2] == 13 ? 0 : 1;
}
