/* wavelift's C interface. cbindgen generates this file from bindings/c/src.
 *
 * A function that can fail returns an error, which the caller frees, or NULL on success. Its
 * result, the last parameter, is NULL after a failure. Strings are UTF-8. Any thread may call any
 * function, and the `_free` functions accept NULL. */

#ifndef WAVELIFT_H
#define WAVELIFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Memory on a device.
typedef struct wavelift_buffer wavelift_buffer;

// Something that runs kernels.
typedef struct wavelift_device wavelift_device;

// A kernel that is loaded on a device.
typedef struct wavelift_kernel wavelift_kernel;

// Why a call failed, and where.
typedef struct wavelift_error {
  // The place, the cause and the help on one line, for printing.
  const char *text;
  // The cause alone.
  const char *message;
  // The function or kernel at fault, or NULL.
  const char *function;
  // A way out, or NULL.
  const char *help;
  // The line of the source, from 1; or 0.
  uint32_t line;
  // The byte within that line, from 1; or 0.
  uint32_t column;
} wavelift_error;

// Choices for a compile. Zero is the default of each.
typedef struct wavelift_options {
  // Insist on waves of 32 or 64 lanes.
  uint32_t wave_size;
  // Spill rather than use more VGPRs than this.
  uint32_t max_vgprs;
  // Spill rather than use more SGPRs than this.
  uint32_t max_sgprs;
  // Spill rather than let fewer waves than this share a SIMD.
  uint32_t min_waves;
  // Positive to flush `f32` denormals to zero and negative to keep them, whatever the source
  // asks for.
  int32_t flush_denormals;
  // Also return the code as an assembly file.
  bool keep_assembly;
  // Also return the optimised IR.
  bool keep_ir;
  // Add a DWARF line table, in which the source has this file name.
  const char *debug_info;
} wavelift_options;

// What a kernel uses. Registers and memory include those of the functions that it calls.
typedef struct wavelift_statistics {
  // The kernel's name.
  const char *name;
  // Its own instructions, before waits and hints are added.
  uint32_t instructions;
  // The size of its own code.
  uint32_t code_bytes;
  // Scalar registers, without `vcc` and its kin.
  uint32_t sgprs;
  // Vector registers.
  uint32_t vgprs;
  // Accumulation registers.
  uint32_t agprs;
  // Scalar registers spilled to lanes of vector registers.
  uint32_t sgpr_spills;
  // Vector registers spilled to scratch memory.
  uint32_t vgpr_spills;
  // Workgroup memory, without the part that a launch adds.
  uint32_t lds_bytes;
  // Scratch memory for each lane.
  uint32_t scratch_bytes;
  // How many waves fit on a SIMD.
  uint32_t occupancy;
} wavelift_statistics;

// A loadable code object, and what is known about it.
typedef struct wavelift_code_object {
  // The ELF file, as `hipModuleLoadData` takes it.
  const uint8_t *bytes;
  // Its size.
  size_t size;
  // One entry for each kernel, in the order of the source.
  const struct wavelift_statistics *kernels;
  // How many there are.
  size_t kernel_count;
  // The assembly file if it was asked for, or NULL.
  const char *assembly;
  // The optimised IR if it was asked for, or NULL.
  const char *ir;
} wavelift_code_object;

// The shape of a launch.
typedef struct wavelift_launch {
  // Workgroups in the grid.
  uint32_t grid[3];
  // Work-items in a workgroup.
  uint32_t block[3];
  // Bytes of workgroup memory beyond those that the kernel declares.
  uint32_t dynamic_lds;
} wavelift_launch;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version and a hash of the compiler's source, fit for a cache key.
const char *wavelift_version(void);

// Compiles `size` bytes of `.wlir` or LLVM IR text for a target such as "gfx1100". `options` may
// be NULL. Each thread keeps its compiler's working memory until it ends.
struct wavelift_error *wavelift_compile(const char *source,
                                        size_t size,
                                        const char *target,
                                        const struct wavelift_options *options,
                                        struct wavelift_code_object **result);

// Frees a code object and all that it points to.
void wavelift_code_object_free(struct wavelift_code_object *object);

// Frees an error and its strings.
void wavelift_error_free(struct wavelift_error *error);

// Opens "sim", "sim:TARGET", "hip" or "hip:INDEX".
struct wavelift_error *wavelift_device_open(const char *name, struct wavelift_device **result);

// What to compile for. The string lasts as long as `device`.
const char *wavelift_device_target(const struct wavelift_device *device);

// Frees a device. Its buffers and kernels go on working.
void wavelift_device_free(struct wavelift_device *device);

// Makes a buffer of `size` zero bytes.
struct wavelift_error *wavelift_buffer_new(const struct wavelift_device *device,
                                           size_t size,
                                           struct wavelift_buffer **result);

// The address that a kernel takes for the buffer.
uint64_t wavelift_buffer_address(const struct wavelift_buffer *buffer);

// Copies `size` bytes into the buffer, from `offset` bytes in.
struct wavelift_error *wavelift_buffer_write(const struct wavelift_buffer *buffer,
                                             size_t offset,
                                             const void *data,
                                             size_t size);

// Copies `size` bytes out of the buffer, from `offset` bytes in.
struct wavelift_error *wavelift_buffer_read(const struct wavelift_buffer *buffer,
                                            size_t offset,
                                            void *data,
                                            size_t size);

// Frees a buffer.
void wavelift_buffer_free(struct wavelift_buffer *buffer);

// Loads the `size` bytes of a code object, and finds one of its kernels.
struct wavelift_error *wavelift_kernel_load(const struct wavelift_device *device,
                                            const void *code_object,
                                            size_t size,
                                            const char *name,
                                            struct wavelift_kernel **result);

// Runs a kernel to its end. `arguments` is a structure of `size` bytes with a field for each
// parameter, where a pointer is a `uint64_t`. The size and the shape are checked against the
// kernel's metadata.
struct wavelift_error *wavelift_kernel_launch(const struct wavelift_kernel *kernel,
                                              struct wavelift_launch launch,
                                              const void *arguments,
                                              size_t size);

// Frees a kernel.
void wavelift_kernel_free(struct wavelift_kernel *kernel);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WAVELIFT_H */
