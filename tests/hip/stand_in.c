// A stand-in for HIP's library, with two GPUs that are wavelift's simulator. It is compiled against
// HIP's own header, so its prototypes and constants are HIP's, and it refuses what HIP refuses.
#define __HIP_PLATFORM_AMD__
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hip/hip_runtime_api.h>
#include <wavelift.h>

// ROCm 6 added this structure, and Debian's header is older.
#if HIP_VERSION_MAJOR < 6
typedef struct {
    uint64_t before[145];
    char gcnArchName[256];
    uint64_t after[7];
} hipDeviceProp_tR0600;
#endif

static const struct {
    const char *id;
    uint8_t machine;
} gpus[] = {{"gfx1100", 0x41}, {"gfx942:sramecc+:xnack-", 0x4c}};
enum { GPUS = 2, MOST = 1024 };

// Callers here take turns, so only the choice of a GPU need belong to a thread.
static _Thread_local int current;
static wavelift_device *devices[GPUS];
static struct allocation {
    wavelift_buffer *buffer;
    uint64_t start, end;
} allocations[GPUS][MOST];
static int held;
static hipError_t pending;

struct ihipModule_t {
    int gpu;
    const void *image;
    size_t size;
    wavelift_kernel *kernel;
};

// How many allocations and modules have not been freed.
int stand_in_held(void) { return held; }

static hipError_t status(wavelift_error *error, hipError_t failure) {
    if (!error) return hipSuccess;
    fprintf(stderr, "stand-in: %s\n", error->text);
    wavelift_error_free(error);
    return failure;
}

static wavelift_device *device(void) {
    if (!devices[current]) status(wavelift_device_open("sim", &devices[current]), hipErrorUnknown);
    return devices[current];
}

static struct allocation *holder(const void *pointer) {
    uint64_t address = (uintptr_t)pointer;
    for (struct allocation *at = allocations[current]; at < allocations[current] + MOST; at++)
        if (at->buffer && at->start <= address && address <= at->end) return at;
    return NULL;
}

const char *hipGetErrorString(hipError_t error) {
    return error == hipErrorOutOfMemory      ? "out of memory"
           : error == hipErrorNoBinaryForGpu ? "no kernel image is available"
           : error == hipErrorIllegalAddress ? "an illegal memory access was encountered"
                                             : "refused";
}

hipError_t hipGetDeviceCount(int *count) {
    *count = getenv("STAND_IN_HAS_NO_GPU") ? 0 : GPUS;
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *properties, int gpu) {
    if (gpu < 0 || gpu >= GPUS) return hipErrorInvalidDevice;
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->gcnArchName, gpus[gpu].id);
    return hipSuccess;
}

hipError_t hipSetDevice(int gpu) {
    if (gpu < 0 || gpu >= GPUS) return hipErrorInvalidDevice;
    current = gpu;
    return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t size) {
    *pointer = NULL;
    if (!size) return hipSuccess;
    struct allocation *at = allocations[current];
    while (at->buffer)
        if (++at == allocations[current] + MOST) return hipErrorOutOfMemory;
    if (status(wavelift_buffer_new(device(), size, &at->buffer), 1)) return hipErrorOutOfMemory;
    at->start = wavelift_buffer_address(at->buffer);
    at->end = at->start + size;
    *pointer = (void *)(uintptr_t)at->start;
    held++;
    return hipMemset(*pointer, 0xa5, size);
}

hipError_t hipFree(void *pointer) {
    struct allocation *at = holder(pointer);
    if (!at || at->start != (uintptr_t)pointer) return hipErrorInvalidValue;
    wavelift_buffer_free(at->buffer);
    at->buffer = NULL;
    held--;
    return hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
    const void *remote = kind == hipMemcpyHostToDevice ? to : from;
    struct allocation *at = holder(remote);
    if (!at || (kind != hipMemcpyHostToDevice && kind != hipMemcpyDeviceToHost))
        return hipErrorInvalidValue;
    size_t offset = (uintptr_t)remote - at->start;
    return status(remote == to ? wavelift_buffer_write(at->buffer, offset, from, size)
                               : wavelift_buffer_read(at->buffer, offset, to, size),
                  hipErrorInvalidValue);
}

hipError_t hipMemset(void *to, int byte, size_t size) {
    void *bytes = memset(malloc(size), byte, size);
    hipError_t outcome = hipMemcpy(to, bytes, size, hipMemcpyHostToDevice);
    free(bytes);
    return outcome;
}

// As HIP does, this finds the size from the section headers and reads the image again later.
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    const Elf64_Ehdr *header = image;
    if ((uint8_t)header->e_flags != gpus[current].machine) return hipErrorNoBinaryForGpu;
    size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    *module = malloc(sizeof **module);
    **module = (struct ihipModule_t){current, image, size, NULL};
    held++;
    return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
    wavelift_kernel_free(module->kernel);
    free(module);
    held--;
    return hipSuccess;
}

// A module stands for the function that was last asked for.
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    if (module->gpu != current) return hipErrorInvalidDevice;
    wavelift_kernel_free(module->kernel);
    *function = (hipFunction_t)module;
    return status(wavelift_kernel_load(device(), module->image, module->size, name, &module->kernel),
                  hipErrorNotFound);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned dynamic_lds, hipStream_t stream,
                                 void **parameters, void **extra) {
    if (stream || parameters || !extra || extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END ||
        !grid_x || !grid_y || !grid_z)
        return hipErrorInvalidValue;
    wavelift_launch launch = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_lds};
    wavelift_kernel *kernel = ((hipModule_t)function)->kernel;
    // A kernel's fault shows only when someone waits for it.
    pending = status(wavelift_kernel_launch(kernel, launch, extra[1], *(size_t *)extra[3]),
                     hipErrorIllegalAddress);
    return hipSuccess;
}

hipError_t hipDeviceSynchronize(void) {
    hipError_t outcome = getenv("STAND_IN_FAULTS") ? hipErrorIllegalAddress : pending;
    pending = hipSuccess;
    return outcome;
}
