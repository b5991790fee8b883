// The output files PREFIX.EXTENSION of one run. They are written under temporary names and then renamed together, so a
// failed run leaves the previous result intact. Only one rank may call the functions that access the file system.
#pragma once

#include "base/error.h"

typedef enum {
  OUTPUT_FILE_H5,
  OUTPUT_FILE_XDMF,
  OUTPUT_FILE_PATHS,
  OUTPUT_FILE_JSON,
  OUTPUT_FILE_CSV,
  OUTPUT_FILE_COUNT
} OutputFileKind;

typedef struct OutputFiles {
  char *prefix;
  char *paths[OUTPUT_FILE_COUNT];  // null for a file that this run does not write
  char *temporary_paths[OUTPUT_FILE_COUNT];
  char *checkpoint_path, *checkpoint_temporary_path;
  char *lock_path;
  int lock_descriptor;  // -1 unless the lock is held
} OutputFiles;

OutputFiles *output_files_create(const char *prefix, bool with_samples, bool with_paths, bool with_probe);
// Removes the temporary files and releases the lock.
void output_files_destroy(OutputFiles *files);

// Fails if an output file would overwrite the input file `path`, which may be null. `role` describes it in the message.
[[nodiscard]] bool output_files_check_no_overwrite(const OutputFiles *files, const char *path, const char *role,
                                                   Error *error);
// Creates the output directory, locks the prefix, removes the stale temporary files of a killed run, and checks that
// the file system has `required_bytes` free. The lock is released at the latest when the process exits.
[[nodiscard]] bool output_files_acquire(OutputFiles *files, double required_bytes, Error *error);
// Writes to the temporary path.
[[nodiscard]] bool output_files_write_text(const OutputFiles *files, OutputFileKind kind, const char *text,
                                           Error *error);
// The name by which the XDMF file refers to the HDF5 file. ParaView cannot read a name with a colon, a bar or invalid
// UTF-8, so such a file gets a symbolic link in the same directory. The caller frees the name.
char *output_files_get_xdmf_link_name(const OutputFiles *files);
// Both sync the temporary files to disk and rename them.
[[nodiscard]] bool output_files_commit(const OutputFiles *files, Error *error);
[[nodiscard]] bool output_files_commit_checkpoint(const OutputFiles *files, Error *error);
