// The driver: one context and one stream, whose operations wait in a queue.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "emulation.h"

typedef struct {
  void (*run)(const void *arguments);
  max_align_t arguments[];
} StreamOperation;

static GPtrArray *queue;
static GHashTable *pinned;  // the end of each block, by its start
static char message[256];
static int users;
static bool is_current;

static int get_setting(const char *name, int fallback) {
  const char *text = g_getenv(name);
  return text ? (int)g_ascii_strtoll(text, nullptr, 10) : fallback;
}

void report_fault(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (!has_fault()) g_vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
}

bool has_fault(void) { return *message; }

static CUresult get_status(void) {
  if (!is_current) report_fault("there is no current context");
  return has_fault() ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_NO_DEVICE            ? "no device"
          : error == CUDA_ERROR_DEVICE_UNAVAILABLE ? "the device is busy"
                                                   : message;
  return CUDA_SUCCESS;
}

// The real NVRTC asks for the driver's cache this way.
CUresult cuGetExportTable([[maybe_unused]] const void **table, [[maybe_unused]] const CUuuid *name) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// Devices

CUresult cuInit(unsigned flags) {
  return !flags && get_setting("PDEML_EMULATED_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = get_setting("PDEML_EMULATED_GPUS", 1), CUDA_SUCCESS; }

CUresult cuDeviceGet(CUdevice *device, int number) {
  *device = number;
  return number < get_setting("PDEML_EMULATED_GPUS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  g_snprintf(name, length, "emulated GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  *uuid = (CUuuid){{(char)device}};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, [[maybe_unused]] CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? get_setting("PDEML_EMULATED_MAJOR", 9)
           : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
               ? get_setting("PDEML_EMULATED_MULTIPROCESSORS", MULTIPROCESSOR_COUNT)
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
               ? get_setting("PDEML_EMULATED_SHARED_BYTES", MAX_SHARED_BYTES)
               : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  if (device == get_setting("PDEML_EMULATED_BUSY_GPU", -1)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
  if (users++ == 0) queue = g_ptr_array_new_with_free_func(g_free), pinned = g_hash_table_new(nullptr, nullptr);
  *context = (CUcontext)&users;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease([[maybe_unused]] CUdevice device) {
  if (--users > 0) return CUDA_SUCCESS;
  if (memory_get_used_bytes() > 0 || g_hash_table_size(pinned) > 0) g_error("memory was left on the emulated GPU");
  g_ptr_array_unref(queue);
  g_hash_table_unref(pinned);
  is_current = false, *message = '\0';
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return is_current = context == (CUcontext)&users, get_status(); }

// The stream

CUresult cuStreamCreate(CUstream *stream, [[maybe_unused]] unsigned flags) {
  return *stream = (CUstream)&queue, get_status();
}
CUresult cuStreamDestroy([[maybe_unused]] CUstream stream) { return get_status(); }

bool enqueue(CUstream stream, void (*run)(const void *arguments), const void *arguments, size_t size) {
  if (stream != (CUstream)&queue) report_fault("work outside the stream");
  if (get_status() != CUDA_SUCCESS) return false;
  StreamOperation *operation = g_malloc(sizeof *operation + size);
  operation->run = run;
  memcpy(operation->arguments, arguments, size);
  g_ptr_array_add(queue, operation);
  return true;
}

static void run_all(const GPtrArray *operations) {
  for (guint i = 0; i < operations->len && !has_fault(); i++) {
    const StreamOperation *operation = g_ptr_array_index(operations, i);
    memory_begin_launch();
    operation->run(operation->arguments);
  }
}

bool drain_queue(void) {
  if (get_status() != CUDA_SUCCESS || queue->len == 0) return !has_fault();
  memory_expose(true);
  run_all(queue);
  memory_expose(false);
  g_ptr_array_set_size(queue, 0);
  return !has_fault();
}

CUresult cuStreamSynchronize([[maybe_unused]] CUstream stream) { return drain_queue(), get_status(); }

// Memory. Freeing does not wait, so work that still needs the memory fails.

static size_t get_total_memory(void) { return (size_t)get_setting("PDEML_EMULATED_MEGABYTES", 1000) * 1000000; }
static void *get_pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; }

CUresult cuMemGetInfo(size_t *available, size_t *total) {
  *total = get_total_memory(), *available = *total - memory_get_used_bytes();
  return get_status();
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (bytes == 0) report_fault("an empty allocation");
  if (get_status() != CUDA_SUCCESS) return get_status();
  *address = memory_get_used_bytes() + bytes <= get_total_memory() ? (uintptr_t)memory_allocate(bytes) : 0;
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (!memory_free(get_pointer(address))) report_fault("freeing what is no allocation");
  return get_status();
}

CUresult cuMemAllocHost(void **memory, size_t bytes) {
  if (get_status() != CUDA_SUCCESS) return get_status();
  *memory = g_malloc(bytes);
  g_hash_table_insert(pinned, *memory, (char *)*memory + bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
  if (!g_hash_table_remove(pinned, memory)) report_fault("freeing what is not pinned");
  g_free(memory);
  return get_status();
}

static gboolean contains_address(void *start, void *end, void *address) { return start <= address && address < end; }

typedef struct {
  void *to;
  const void *from;  // nullptr for the bytes that follow
  size_t bytes;
  char staged[];
} Copy;

static void run_upload(const void *arguments) {
  const Copy *copy = arguments;
  if (memory_write(copy->to, copy->bytes)) memcpy(copy->to, copy->from ? copy->from : copy->staged, copy->bytes);
}

static void run_download(const void *arguments) {
  const Copy *copy = arguments;
  if (memory_read(copy->from, copy->bytes)) memcpy(copy->to, copy->from, copy->bytes);
}

static void run_zero(const void *arguments) {
  const Copy *copy = arguments;
  if (memory_write(copy->to, copy->bytes)) memset(copy->to, 0, copy->bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  const size_t staged = g_hash_table_find(pinned, contains_address, (void *)from) ? 0 : bytes;
  g_autofree Copy *copy = g_malloc(sizeof *copy + staged);
  *copy = (Copy){get_pointer(to), staged ? nullptr : from, bytes};
  memcpy(copy->staged, from, staged);
  enqueue(stream, run_upload, copy, sizeof *copy + staged);
  return get_status();
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enqueue(stream, run_download, &(Copy){to, get_pointer(from), bytes}, sizeof(Copy)), get_status();
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  if (value) report_fault("only zeros are emulated");
  return enqueue(stream, run_zero, &(Copy){get_pointer(to), nullptr, bytes}, sizeof(Copy)), get_status();
}

// Kernels

// Machine code from the real NVRTC is only searched for the names of its kernels.
struct CUmod_st {
  GBytes *code;
  void *library;
};

// The emulated NVRTC gives the address of a loaded library.
CUresult cuModuleLoadData(CUmodule *result, const void *image) {
  const Elf64_Ehdr *header = image;
  CUmodule module = *result = g_new0(struct CUmod_st, 1);
  if (memcmp(image, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_CUDA)
    module->code = g_bytes_new(image, header->e_shoff);
  else if (g_str_has_prefix(image, "library"))
    memcpy(&module->library, (const char *)image + sizeof "library", sizeof module->library);
  if (!module->code && !module->library) report_fault("an unknown image");
  return get_status();
}

CUresult cuModuleUnload(CUmodule module) {
  g_bytes_unref(module->code);
  g_free(module);
  return get_status();
}

static bool names_kernel(GBytes *code, const char *name) {
  g_autofree char *section = g_strconcat(".text.", name, nullptr);
  return memmem(g_bytes_get_data(code, nullptr), g_bytes_get_size(code), section, strlen(section) + 1);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  static struct CUfunc_st machine_code = {.name = "machine code"};
  *function = module->library ? dlsym(module->library, name) : &machine_code;
  if (!*function || (module->code && !names_kernel(module->code, name))) report_fault("there is no kernel %s", name);
  return get_status();
}

CUresult cuFuncSetAttribute([[maybe_unused]] CUfunction kernel, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MAX_SHARED_BYTES)
    report_fault("attribute %d of a kernel cannot be set to %d", attribute, value);
  return get_status();
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, [[maybe_unused]] CUfunction kernel, int thread_count,
                                                     size_t shared_bytes) {
  *count = thread_count <= MAX_BLOCK_THREADS && shared_bytes <= MAX_SHARED_BYTES;
  return get_status();
}

// Only the emulated NVRTC loads libraries of this name.
bool is_module_data(const void *address) {
  struct dl_find_object object;
  return _dl_find_object((void *)address, &object) == 0 && g_str_has_suffix(object.dlfo_link_map->l_name, "/code.so");
}

typedef struct {
  CUfunction kernel;
  Index grid;
  unsigned thread_count, shared_bytes;
  alignas(16) char args[4096];
} KernelLaunch;

static void run_kernel(const void *arguments) {
  static int skipped_count;
  const KernelLaunch *launch = arguments;
  if (g_strcmp0(g_getenv("PDEML_EMULATED_SKIPPED_KERNEL"), launch->kernel->name) != 0 || skipped_count++ == 0)
    threads_run(launch->kernel, launch->grid, launch->thread_count, launch->shared_bytes, launch->args);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
  KernelLaunch launch = {kernel, {grid_x, grid_y}, block_x, shared_bytes, {}};
  const unsigned max_cluster_size = get_setting("PDEML_EMULATED_MAJOR", 9) >= 9 ? MAX_CLUSTER_SIZE : 1;
  const bool is_valid_cluster = kernel->cluster_size <= max_cluster_size && grid_x % MAX(1, kernel->cluster_size) == 0;
  const bool is_valid_grid =
      grid_x >= 1 && grid_x <= INT_MAX && is_valid_cluster && grid_y >= 1 && grid_y <= 65535 && grid_z == 1;
  const bool is_valid_block = block_x >= 32 && block_x % 32 == 0 &&
                              block_x <= MIN(kernel->max_threads, MAX_BLOCK_THREADS) && block_y == 1 && block_z == 1 &&
                              shared_bytes <= MAX_SHARED_BYTES;
  if (!is_valid_grid || !is_valid_block || extra || kernel->args_size > sizeof launch.args) {
    report_fault("%s cannot be launched with %u x %u blocks of %u threads and %u bytes of shared memory", kernel->name,
                 grid_x, grid_y, block_x, shared_bytes);
    return get_status();
  }
  memcpy(launch.args, parameters[0], kernel->args_size);
  return enqueue(stream, run_kernel, &launch, sizeof launch), get_status();
}
