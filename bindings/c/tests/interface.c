// The C interface, used and misused.
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include <wavelift.h>

static const char source[] = "kernel %one(out: ptr.global) {\n store 1:i32, out\n return\n}\n"
                             "kernel %two() {\n return\n}\n";

static void refused(wavelift_error *error, const char *cause) {
    assert(error && strstr(error->message, cause) && strstr(error->text, cause));
    wavelift_error_free(error);
}

static wavelift_code_object *compile(const wavelift_options *options) {
    wavelift_code_object *object;
    assert(!wavelift_compile(source, strlen(source), "gfx1100", options, &object));
    return object;
}

static void options_reach_the_compiler(void) {
    wavelift_code_object *plain = compile(NULL), *zeros = compile(&(wavelift_options){0});
    assert(plain->size == zeros->size && !memcmp(plain->bytes, zeros->bytes, plain->size));
    assert(plain->kernel_count == 2 && !strcmp(plain->kernels[1].name, "two"));
    assert(plain->kernels[0].code_bytes > plain->kernels[1].code_bytes);
    assert(plain->kernels[0].occupancy == 16 && !plain->assembly && !plain->ir);

    wavelift_options options = {.wave_size = 64, .flush_denormals = 1, .debug_info = "one.wlir"};
    options.keep_assembly = options.keep_ir = true;
    wavelift_code_object *full = compile(&options);
    assert(strstr(full->assembly, ".amdhsa_wavefront_size32 0"));
    assert(!strstr(full->assembly, ".amdhsa_float_denorm_mode_32 3"));
    assert(strstr(full->ir, "kernel %one") && full->size > plain->size);
    wavelift_code_object_free(plain);
    wavelift_code_object_free(zeros);
    wavelift_code_object_free(full);
}

static void errors_name_the_place(void) {
    const char bad[] = "; \xff\nkernel %k() {\n    frobnicate\n}";
    wavelift_code_object *object = (wavelift_code_object *)1;
    wavelift_error *error = wavelift_compile(bad, strlen(bad), "gfx1100", NULL, &object);
    assert(error && !object && error->line == 3 && error->column == 5);
    refused(error, "frobnicate");

    error = wavelift_compile(source, strlen(source), "gfx1109", NULL, &object);
    assert(error && error->help && error->line == 0);
    refused(error, "unknown target");
}

static void bad_pointers_and_sizes_are_refused(void) {
    wavelift_code_object *object;
    refused(wavelift_compile(NULL, 1, "gfx1100", NULL, &object), "`source` is NULL");
    refused(wavelift_compile(NULL, 0, "gfx1100", NULL, &object), "no kernel");
    refused(wavelift_compile(source, (size_t)-1, "gfx1100", NULL, &object), "too large");
    refused(wavelift_compile(source, 1, NULL, NULL, &object), "`target` is NULL");
    refused(wavelift_compile(source, 1, "gfx1100", NULL, NULL), "`result` is NULL");
    wavelift_code_object_free(NULL);
    wavelift_error_free(NULL);
}

static void launches_are_checked(void) {
    wavelift_device *device;
    wavelift_kernel *kernel;
    wavelift_buffer *buffer;
    wavelift_code_object *object = compile(NULL);
    refused(wavelift_device_open("cuda", &device), "no device `cuda`");
    assert(!wavelift_device_open("sim", &device));
    refused(wavelift_kernel_load(device, object->bytes, object->size, "three", &kernel), "`three`");
    assert(!wavelift_kernel_load(device, object->bytes, object->size, "one", &kernel));
    assert(!wavelift_buffer_new(device, 8, &buffer));
    wavelift_code_object_free(object);
    wavelift_device_free(device);

    wavelift_launch launch = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    uint64_t address = wavelift_buffer_address(buffer) + 4;
    int32_t word;
    refused(wavelift_kernel_launch(kernel, launch, &address, 4), "take 8 bytes, not 4");
    assert(!wavelift_kernel_launch(kernel, launch, &address, 8));
    assert(!wavelift_buffer_read(buffer, 4, &word, 4) && word == 1);
    refused(wavelift_buffer_read(buffer, 5, &word, 4), "do not fit");
    address += 4;
    refused(wavelift_kernel_launch(kernel, launch, &address, 8), "outside a buffer");
    wavelift_buffer_free(buffer);
    wavelift_kernel_free(kernel);
}

static void *compile_again(void *first) {
    wavelift_code_object *expected = first;
    for (int round = 0; round < 5; round++) {
        wavelift_code_object *object = compile(NULL);
        assert(object->size == expected->size);
        assert(!memcmp(object->bytes, expected->bytes, object->size));
        wavelift_code_object_free(object);
    }
    return NULL;
}

static void threads_agree(void) {
    wavelift_code_object *first = compile(NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, compile_again, first));
    for (int i = 0; i < 4; i++) assert(!pthread_join(threads[i], NULL));
    wavelift_code_object_free(first);
}

int main(void) {
    assert(strlen(wavelift_version()) >= strlen("0.1.0"));
    options_reach_the_compiler();
    errors_name_the_place();
    bad_pointers_and_sizes_are_refused();
    launches_are_checked();
    threads_agree();
}
