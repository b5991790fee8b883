// NVRTC, by the C compiler. A source sees the headers that it was given, and no others of the project.
//
// If PDEML_EMULATED_SOURCE names a directory, a source that has more than one line is not compiled but saved there,
// with the options as a last comment. Those are the problem's own, as opposed to the fixed kernels.
#include <dlfcn.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <nvrtc.h>
#include <string.h>

typedef struct {
  char mark[sizeof "library"];
  void *library;
} Image;

struct _nvrtcProgram {
  char *source, *directory, *log;
  Image image;
};

static void write_file(const char *directory, const char *name, const char *text) {
  g_autofree char *path = g_build_filename(directory, name, nullptr), *parent = g_path_get_dirname(path);
  g_mkdir_with_parents(parent, 0700);
  g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, nullptr);
}

static void remove_tree(const char *path) {
  g_autoptr(GDir) directory = g_dir_open(path, 0, nullptr);
  for (const char *name; directory && (name = g_dir_read_name(directory));) {
    g_autofree char *child = g_build_filename(path, name, nullptr);
    remove_tree(child);
  }
  g_remove(path);
}

const char *nvrtcGetErrorString([[maybe_unused]] nvrtcResult result) { return "an error"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, [[maybe_unused]] const char *name, int count,
                               const char *const *headers, const char *const *header_names) {
  *program = g_new0(struct _nvrtcProgram, 1);
  const char *directory = (*program)->directory = g_dir_make_tmp("pdeml-XXXXXX", nullptr);
  if (!directory) return NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
  (*program)->source = g_strdup(source);
  write_file(directory, "source.c", source);
  for (int i = 0; i < count; i++) write_file(directory, header_names[i], headers[i]);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  if ((*program)->directory) remove_tree((*program)->directory);
  g_free((*program)->source);
  g_free((*program)->directory);
  g_free((*program)->log);
  g_clear_pointer(program, g_free);
  return NVRTC_SUCCESS;
}

static nvrtcResult save_source(nvrtcProgram program, const char *directory, int count, const char *const *options) {
  g_autofree char *path = g_strdup_printf("%s/%08x.cu", directory, g_str_hash(program->source));
  g_autoptr(GString) text = g_string_append(g_string_new(program->source), "//");
  for (int i = 0; i < count; i++) g_string_append_printf(text, " %s", options[i]);
  if (g_file_set_contents(path, g_string_append_c(text, '\n')->str, -1, nullptr))
    program->log = g_strdup("the source was saved");
  return NVRTC_ERROR_COMPILATION;
}

// Without the standard libraries, the compiler leaves out its own sanitiser.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  const char *output_directory = g_getenv("PDEML_EMULATED_SOURCE");
  if (output_directory && strchr(program->source, '\n')) return save_source(program, output_directory, count, options);
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  g_strv_builder_add_many(builder, PDEML_C_COMPILER, "-pipe", "-Og", "-fsanitize=thread",
                          "-Werror=implicit-function-declaration", "-fPIC", "-shared", "-nostdlib", "-I.", "-include",
                          PDEML_EMULATION_SOURCE "/language.h", "source.c", "-o", "code.so",
                          PDEML_EMULATION_DIRECTORY "/libemulated_driver.so", nullptr);
  for (int i = 0; i < count; i++)
    if (g_str_has_prefix(options[i], "-D")) g_strv_builder_add(builder, options[i]);
  g_auto(GStrv) command = g_strv_builder_end(builder);
  g_autofree char *code = g_build_filename(program->directory, "code.so", nullptr);
  int status = -1;
  g_spawn_sync(program->directory, command, nullptr, G_SPAWN_LEAVE_DESCRIPTORS_OPEN, nullptr, nullptr, nullptr,
               &program->log, &status, nullptr);
  if (status != 0) return NVRTC_ERROR_COMPILATION;
  program->image = (Image){"library", dlopen(code, RTLD_NOW)};
  if (program->image.library) return NVRTC_SUCCESS;
  g_free(program->log);
  program->log = g_strdup(dlerror());
  return NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  return *size = program->log ? strlen(program->log) + 1 : 0, NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  return memcpy(log, program->log, strlen(program->log) + 1), NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  return *size = sizeof program->image, NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *code) {
  return memcpy(code, &program->image, sizeof program->image), NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *code) { return nvrtcGetCUBIN(program, code); }

nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = 2, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *architectures) {
  architectures[0] = 80, architectures[1] = 90;
  return NVRTC_SUCCESS;
}
