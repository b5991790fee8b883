// Run-time compilation of kernels by NVRTC, the cache of loaded modules, and the lookup tables that they read.
#include "cuda/runtime/gpu_impl.h"
#include "expr/lookup_table.h"

// The headers that a source may include. cuda/build.cmake generates the entries.
static const struct {
  const char *name;
  const unsigned char *text;
} HEADERS[] = {
#include "kernel_headers.inc"
};

void modules_create(Gpu *gpu) {
  gpu->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
  gpu->tables = g_hash_table_new_full(nullptr, nullptr, g_rc_box_release, nullptr);
}

void modules_destroy(Gpu *gpu) {
  if (!gpu->modules) return;
  g_autoptr(GList) modules = g_hash_table_get_values(gpu->modules);
  for (const GList *item = modules; item; item = item->next)
    if (item->data) gpu->call.cuModuleUnload(item->data);
  g_hash_table_unref(gpu->modules);
  g_autoptr(GList) tables = g_hash_table_get_values(gpu->tables);
  for (const GList *item = tables; item; item = item->next) gpu_free(gpu, item->data);
  g_hash_table_unref(gpu->tables);
}

static uintptr_t locate_table(void *data, const double *table) {
  Gpu *gpu = data;
  if (!g_hash_table_contains(gpu->tables, table)) {
    const size_t bytes = (1 + (size_t)lookup_table_get_length(table)) * sizeof *table;
    void *copy = gpu_allocate(gpu, bytes);
    gpu_upload(gpu, copy, table, bytes);
    g_hash_table_insert(gpu->tables, g_rc_box_acquire((void *)table), copy);
  }
  return (uintptr_t)g_hash_table_lookup(gpu->tables, table);
}

TableLocator gpu_get_table_locator(Gpu *gpu) { return (TableLocator){locate_table, gpu}; }

// One source on its way through NVRTC, which may run in a thread of its own and so only reads `gpu`.
typedef struct {
  const Gpu *gpu;
  const char *source;
  GThread *thread;
  char *code, *error;  // one of them is null
} Compilation;

static char *describe_compiler_error(const Gpu *gpu, nvrtcProgram program, nvrtcResult result) {
  size_t size = 0;
  if (program) gpu->call.nvrtcGetProgramLogSize(program, &size);
  g_autofree char *log = g_malloc0(size + 1);
  if (size > 0) gpu->call.nvrtcGetProgramLog(program, log);
  return g_strdup_printf("NVRTC failed with %s: %s", gpu->call.nvrtcGetErrorString(result), log);
}

// Returns the latest architecture that NVRTC knows and that is no later than the device's.
static int find_target_architecture(const Gpu *gpu) {
  int count = 0, target = 0;
  gpu->call.nvrtcGetNumSupportedArchs(&count);
  g_autofree int *supported = g_new0(int, count);
  gpu->call.nvrtcGetSupportedArchs(supported);
  for (int i = 0; i < count; i++)
    if (supported[i] <= gpu->limits.architecture) target = MAX(target, supported[i]);
  return target;
}

// A device that is newer than NVRTC gets PTX, which its driver translates. Multiplications and additions are fused
// only where the source calls fma, as in a Program on the CPU.
static void *run_compiler(void *data) {
  Compilation *compilation = data;
  const Gpu *gpu = compilation->gpu;
  const Libraries *call = &gpu->call;
  const int target = find_target_architecture(gpu);
  const bool is_native = target == gpu->limits.architecture;
  g_autofree char *architecture = g_strdup_printf("--gpu-architecture=%s_%d", is_native ? "sm" : "compute", target);
  const char *options[] = {architecture, "--fmad=false",
                           gpu->settings.precision == PRECISION_SINGLE ? "-DREAL_BITS=32" : "-DREAL_BITS=64",
                           gpu->settings.tf32 ? "-DUSE_TF32=1" : "-DUSE_TF32=0"};
  const char *names[G_N_ELEMENTS(HEADERS)], *texts[G_N_ELEMENTS(HEADERS)];
  for (size_t i = 0; i < G_N_ELEMENTS(HEADERS); i++)
    names[i] = HEADERS[i].name, texts[i] = (const char *)HEADERS[i].text;
  nvrtcProgram program = nullptr;
  size_t size = 0;
  nvrtcResult result =
      call->nvrtcCreateProgram(&program, compilation->source, "problem.cu", G_N_ELEMENTS(HEADERS), texts, names);
  if (!result) result = call->nvrtcCompileProgram(program, G_N_ELEMENTS(options), options);
  if (!result) result = (is_native ? call->nvrtcGetCUBINSize : call->nvrtcGetPTXSize)(program, &size);
  g_autofree char *code = g_malloc(size);
  if (!result) result = (is_native ? call->nvrtcGetCUBIN : call->nvrtcGetPTX)(program, code);
  if (result)
    compilation->error = describe_compiler_error(gpu, program, result);
  else
    compilation->code = g_steal_pointer(&code);
  if (program) call->nvrtcDestroyProgram(&program);
  return nullptr;
}

static void load_module(Gpu *gpu, Compilation *compilation) {
  g_autofree char *code = compilation->code, *error = compilation->error;
  CUmodule module = nullptr;
  if (error) gpu_fail(gpu, "%s", error);
  if (DRIVER(gpu, cuModuleLoadData, &module, code))
    g_hash_table_insert(gpu->modules, g_strdup(compilation->source), module);
}

// The calling thread compiles the first source, and any for which no thread can be started.
void gpu_compile_sources(Gpu *gpu, int count, const char *const *sources) {
  g_autofree Compilation *compilations = g_new(Compilation, count);
  int new_count = 0;
  for (int i = 0; i < count && !gpu->failed; i++) {
    if (sources[i] && !g_hash_table_contains(gpu->modules, sources[i]))
      compilations[new_count++] = (Compilation){.gpu = gpu, .source = sources[i]};
  }
  for (int i = 1; i < new_count; i++)
    compilations[i].thread = g_thread_try_new("nvrtc", run_compiler, compilations + i, nullptr);
  for (int i = 0; i < new_count; i++) {
    if (compilations[i].thread)
      g_thread_join(compilations[i].thread);
    else
      run_compiler(compilations + i);
  }
  for (int i = 0; i < new_count; i++) load_module(gpu, compilations + i);
}

GpuKernel gpu_get_kernel(Gpu *gpu, const char *source, const char *name) {
  CUfunction kernel = nullptr;
  gpu_compile_sources(gpu, 1, &source);
  CUmodule module = g_hash_table_lookup(gpu->modules, source);
  (void)DRIVER(gpu, cuModuleGetFunction, &kernel, module, name);
  (void)DRIVER(gpu, cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)gpu->limits.max_shared_bytes);
  return kernel;
}

int gpu_count_resident_blocks(Gpu *gpu, GpuKernel kernel, int thread_count, size_t shared_bytes) {
  int count = 0;
  (void)DRIVER(gpu, cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, kernel, thread_count, shared_bytes);
  return MAX(1, count * gpu->limits.multiprocessor_count);
}
