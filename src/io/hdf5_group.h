// Groups, datasets and attributes of a parallel HDF5 file. Every call is collective over the file's communicator.
#pragma once

#include <glib.h>
#include <hdf5.h>
#include <petscsys.h>
#include <stdint.h>

// An open group. A file is represented by its root group.
typedef struct {
  MPI_Comm comm;
  hid_t id;
} Hdf5Group;

// Creates or truncates the file.
[[nodiscard]] PetscErrorCode hdf5_create_file(MPI_Comm comm, const char *path, Hdf5Group *file);
// Read-only.
[[nodiscard]] PetscErrorCode hdf5_open_file(MPI_Comm comm, const char *path, Hdf5Group *file);
[[nodiscard]] PetscErrorCode hdf5_close_file(Hdf5Group *file);
// Closes a read-only file and every object open in it, after an error. Not collective.
void hdf5_force_close_file(Hdf5Group *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Hdf5Group, hdf5_force_close_file)

[[nodiscard]] PetscErrorCode hdf5_create_group(Hdf5Group parent, const char *name, Hdf5Group *group);
[[nodiscard]] PetscErrorCode hdf5_open_group(Hdf5Group parent, const char *name, Hdf5Group *group);
[[nodiscard]] PetscErrorCode hdf5_close_group(Hdf5Group *group);

// Whether the group has a link or an attribute with this name.
bool hdf5_has_member(Hdf5Group group, const char *name);

// One-dimensional datasets of `length` doubles, of which each rank transfers values[count] at the offset `first`.
[[nodiscard]] PetscErrorCode hdf5_write_range(Hdf5Group group, const char *name, int64_t length, int64_t first,
                                              int64_t count, const double *values);
[[nodiscard]] PetscErrorCode hdf5_read_range(Hdf5Group group, const char *name, int64_t first, int64_t count,
                                             double *values);
[[nodiscard]] PetscErrorCode hdf5_get_length(Hdf5Group group, const char *name, int64_t *length);

// One-dimensional datasets that are replicated on every rank. Reading resizes `values`, an array of double.
[[nodiscard]] PetscErrorCode hdf5_write_doubles(Hdf5Group group, const char *name, int64_t count, const double *values);
[[nodiscard]] PetscErrorCode hdf5_read_doubles(Hdf5Group group, const char *name, GArray *values);

// Attributes, replicated on every rank. Reading fails unless the attribute has exactly `count` values.
[[nodiscard]] PetscErrorCode hdf5_write_int_attribute(Hdf5Group group, const char *name, int count, const int *values);
[[nodiscard]] PetscErrorCode hdf5_read_int_attribute(Hdf5Group group, const char *name, int count, int *values);
[[nodiscard]] PetscErrorCode hdf5_get_attribute_length(Hdf5Group group, const char *name, int *count);

// Datasets of one UTF-8 string, replicated on every rank. The caller frees the string that is read.
[[nodiscard]] PetscErrorCode hdf5_write_string(Hdf5Group group, const char *name, const char *text);
[[nodiscard]] PetscErrorCode hdf5_read_string(Hdf5Group group, const char *name, char **text);

// An open multidimensional dataset in row-major order, which the ranks write one hyperslab at a time.
typedef struct {
  MPI_Comm comm;
  hid_t id;
} Hdf5Dataset;

// Of doubles, with shape[dimension_count].
[[nodiscard]] PetscErrorCode hdf5_create_dataset(Hdf5Group group, const char *name, int dimension_count,
                                                 const hsize_t *shape, Hdf5Dataset *dataset);
// Of 64-bit integers, to which hdf5_write_hyperslab converts its values.
[[nodiscard]] PetscErrorCode hdf5_create_integer_dataset(Hdf5Group group, const char *name, int dimension_count,
                                                         const hsize_t *shape, Hdf5Dataset *dataset);
// `offsets` and `counts` have one entry for each dimension. A rank with nothing to write passes a count of zero.
[[nodiscard]] PetscErrorCode hdf5_write_hyperslab(Hdf5Dataset dataset, const hsize_t *offsets, const hsize_t *counts,
                                                  const double *values);
[[nodiscard]] PetscErrorCode hdf5_close_dataset(Hdf5Dataset *dataset);
