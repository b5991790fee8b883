#include "io/output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static const char *const EXTENSIONS[OUTPUT_FILE_COUNT] = {".h5", ".xdmf", ".paths.xdmf", ".json", ".csv"};

OutputFiles *output_files_create(const char *prefix, bool with_samples, bool with_paths, bool with_probe) {
  OutputFiles *files = g_new(OutputFiles, 1);
  *files = (OutputFiles){
      .prefix = g_strdup(prefix), .lock_path = g_strconcat(prefix, ".pdeml-lock", nullptr), .lock_descriptor = -1};
  files->checkpoint_path = g_strconcat(prefix, ".checkpoint.h5", nullptr);
  files->checkpoint_temporary_path = g_strconcat(files->checkpoint_path, ".partial", nullptr);
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++) {
    bool is_written = i == OUTPUT_FILE_CSV ? with_probe : with_samples && (with_paths || i != OUTPUT_FILE_PATHS);
    if (is_written) files->paths[i] = g_strconcat(prefix, EXTENSIONS[i], nullptr);
    files->temporary_paths[i] = g_strconcat(prefix, EXTENSIONS[i], ".partial", nullptr);
  }
  return files;
}

// Removes those of every kind, because a killed run may have written other files than this one.
static bool remove_temporary_files(const OutputFiles *files) {
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++)
    if (unlink(files->temporary_paths[i]) != 0 && files->paths[i] && errno != ENOENT) return false;
  unlink(files->checkpoint_temporary_path);
  return true;
}

void output_files_destroy(OutputFiles *files) {
  if (!files) return;
  if (files->lock_descriptor >= 0) {
    remove_temporary_files(files);
    unlink(files->lock_path);
    close(files->lock_descriptor);
  }
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++) {
    g_free(files->paths[i]);
    g_free(files->temporary_paths[i]);
  }
  g_free(files->checkpoint_path);
  g_free(files->checkpoint_temporary_path);
  g_free(files->lock_path);
  g_free(files->prefix);
  g_free(files);
}

static bool is_same_file(const struct stat *file, const char *path) {
  struct stat other;
  return path && stat(path, &other) == 0 && file->st_dev == other.st_dev && file->st_ino == other.st_ino;
}

bool output_files_check_no_overwrite(const OutputFiles *files, const char *path, const char *role, Error *error) {
  struct stat file;
  if (!path || stat(path, &file) != 0) return true;
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++) {
    if (!is_same_file(&file, files->paths[i]) && !is_same_file(&file, files->temporary_paths[i])) continue;
    return error_set(error, "the result would replace %s, which is %s; choose another -output", path, role);
  }
  return true;
}

// On a file system without locks, flock fails with an error other than EWOULDBLOCK, and the run continues unlocked.
static bool acquire_lock(OutputFiles *files, const char *directory, Error *error) {
  while (files->lock_descriptor < 0) {
    int descriptor = open(files->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) return error_set(error, "cannot write in %s: %s", directory, g_strerror(errno));
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(descriptor);
      return error_set(error, "another run is writing %s; wait for it, or choose another -output", files->prefix);
    }
    // The previous holder may have unlinked the lock file between open and flock.
    struct stat file;
    if (fstat(descriptor, &file) == 0 && is_same_file(&file, files->lock_path)) {
      files->lock_descriptor = descriptor;
    } else {
      close(descriptor);
    }
  }
  return true;
}

static bool check_free_space(const char *directory, double required_bytes, Error *error) {
  struct statvfs file_system;
  if (statvfs(directory, &file_system) != 0 || file_system.f_blocks == 0) return true;
  double free_bytes = (double)file_system.f_bavail * (double)file_system.f_frsize;
  return required_bytes <= free_bytes || error_set(error, "the result needs %.3g GB, but %s has only %.3g GB free",
                                                   required_bytes / 1e9, directory, free_bytes / 1e9);
}

bool output_files_acquire(OutputFiles *files, double required_bytes, Error *error) {
  g_autofree char *directory = g_path_get_dirname(files->prefix);
  if (g_mkdir_with_parents(directory, 0777) != 0) {
    return error_set(error, "cannot create the directory %s: %s", directory, g_strerror(errno));
  }
  if (!acquire_lock(files, directory, error)) return false;
  // Stale temporary files may fill the disk, and could be opened even in a directory that has become read-only.
  if (!remove_temporary_files(files)) return error_set(error, "cannot write in %s: %s", directory, g_strerror(errno));
  if (!check_free_space(directory, required_bytes, error)) return false;
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++) {
    if (!files->paths[i]) continue;
    if (g_file_test(files->paths[i], G_FILE_TEST_IS_DIR)) return error_set(error, "%s is a directory", files->paths[i]);
    if (!output_files_write_text(files, i, "", error)) return false;
  }
  return true;
}

bool output_files_write_text(const OutputFiles *files, OutputFileKind kind, const char *text, Error *error) {
  g_autoptr(GError) glib_error = nullptr;
  return g_file_set_contents_full(files->temporary_paths[kind], text, -1, G_FILE_SET_CONTENTS_NONE, 0666,
                                  &glib_error) ||
         error_set(error, "%s", glib_error->message);
}

// XML cannot represent most control characters, or invalid UTF-8.
static bool is_valid_xdmf_name(const char *name) {
  for (const char *c = name; *c; c++)
    if (*c == ':' || *c == '|' || g_ascii_iscntrl(*c)) return false;
  return g_utf8_validate(name, -1, nullptr);
}

char *output_files_get_xdmf_link_name(const OutputFiles *files) {
  g_autofree char *name = g_path_get_basename(files->paths[OUTPUT_FILE_H5]);
  if (is_valid_xdmf_name(name)) return g_steal_pointer(&name);
  g_autofree char *escaped = g_uri_escape_string(name, nullptr, FALSE);
  return g_strconcat(escaped, ".link", nullptr);
}

static bool create_xdmf_link(const OutputFiles *files, Error *error) {
  g_autofree char *name = g_path_get_basename(files->paths[OUTPUT_FILE_H5]),
                  *link_name = output_files_get_xdmf_link_name(files);
  g_autofree char *directory = g_path_get_dirname(files->prefix),
                  *path = g_build_filename(directory, link_name, nullptr);
  if (g_str_equal(name, link_name) || symlink(name, path) == 0 || errno == EEXIST) return true;
  return error_set(error, "cannot create %s: %s", path, g_strerror(errno));
}

// A file must be synced before it replaces the previous one, or a node failure could lose both. A network file system
// also reports a full disk here. EINVAL means that the file system does not support fsync.
static bool sync_to_disk(const char *path, Error *error) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  bool ok = descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL);
  if (!ok) error_set(error, "cannot write %s: %s", path, g_strerror(errno));
  if (descriptor >= 0) close(descriptor);
  return ok;
}

static bool rename_file(const char *temporary, const char *path, Error *error) {
  return rename(temporary, path) == 0 || error_set(error, "cannot replace %s: %s", path, g_strerror(errno));
}

bool output_files_commit(const OutputFiles *files, Error *error) {
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++)
    if (files->paths[i] && !sync_to_disk(files->temporary_paths[i], error)) return false;
  if (files->paths[OUTPUT_FILE_H5] && !create_xdmf_link(files, error)) return false;
  for (int i = 0; i < OUTPUT_FILE_COUNT; i++)
    if (files->paths[i] && !rename_file(files->temporary_paths[i], files->paths[i], error)) return false;
  // Makes the renames durable before the checkpoint is removed. A failure is ignored: the directory may be unreadable.
  g_autofree char *directory = g_path_get_dirname(files->prefix);
  sync_to_disk(directory, error);
  return true;
}

bool output_files_commit_checkpoint(const OutputFiles *files, Error *error) {
  return sync_to_disk(files->checkpoint_temporary_path, error) &&
         rename_file(files->checkpoint_temporary_path, files->checkpoint_path, error);
}
