// Multiple ranks write through MPI-IO. A single rank, and every reader, uses HDF5's default driver, which opens faster.
#define _GNU_SOURCE 1
#include "io/hdf5_group.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "parallel/broadcast.h"

static herr_t copy_innermost_description(unsigned depth, const H5E_error2_t *entry, void *cause) {
  if (depth == 0) *(char **)cause = g_strdup(entry->desc);
  return 0;
}

static PetscErrorCode raise_hdf5_error(const char *action, const char *name) {
  g_autofree char *cause = nullptr;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, copy_innermost_description, &cause);
  // If HDF5 quotes the operating system's message, report that without the surrounding addresses and sizes.
  g_auto(GStrv) parts = g_regex_split_simple("error message = '([^']*)'", cause ? cause : "unknown cause", 0, 0);
  SETERRQ(PETSC_COMM_SELF, PETSC_ERR_LIB, "cannot %s %s: %s", action, name, parts[parts[1] ? 1 : 0]);
}

// Every HDF5 call signals failure by a negative return value.
#define CALL_HDF5(action, name, ...)                            \
  do {                                                          \
    const int64_t hdf5_status = (__VA_ARGS__);                  \
    if (hdf5_status < 0) return raise_hdf5_error(action, name); \
  } while (0)

// An HDF5 identifier of any type, which g_auto closes at the end of its scope.
typedef hid_t Hdf5Handle;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Hdf5Handle, H5Idec_ref, H5I_INVALID_HID)

constexpr off_t METADATA_MARGIN_BYTES = 1 << 20;

static bool is_parallel(MPI_Comm comm) { return comm_get_size(comm) > 1; }

static bool extend_file(const char *path, off_t size, Error *error) {
  int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  off_t end = lseek(descriptor, 0, SEEK_END);
  int error_number = end < size && fallocate(descriptor, 0, end, size - end) ? errno : 0;
  close(descriptor);
  bool is_full = error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG;
  return !is_full || error_set(error, "cannot write the HDF5 file: %s", g_strerror(error_number));
}

// On a full disk, Open MPI reports success for a collective write, and HDF5 hangs if one rank cannot write metadata.
// So `size` bytes are preallocated, plus a margin for the metadata after them. Closing the file truncates it.
static PetscErrorCode preallocate_file(MPI_Comm comm, const char *path, hsize_t size) {
  Error error;
  return root_check_status(comm, PETSC_ERR_FILE_WRITE,
                           !is_root(comm) || extend_file(path, (off_t)size + METADATA_MARGIN_BYTES, &error), &error);
}

PetscErrorCode hdf5_create_file(MPI_Comm comm, const char *path, Hdf5Group *file) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  g_auto(Hdf5Handle) access = H5Pcreate(H5P_FILE_ACCESS);
  if (is_parallel(comm)) {
    PetscCall(preallocate_file(comm, path, 0));
    CALL_HDF5("create", path, H5Pset_fapl_mpio(access, comm, MPI_INFO_NULL));
    CALL_HDF5("create", path, H5Pset_coll_metadata_write(access, true));
  }
  file->comm = comm;
  CALL_HDF5("create", path, file->id = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
  return 0;
}

PetscErrorCode hdf5_open_file(MPI_Comm comm, const char *path, Hdf5Group *file) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  file->comm = comm;
  CALL_HDF5("open", "it as HDF5", file->id = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
  return 0;
}

PetscErrorCode hdf5_close_file(Hdf5Group *file) {
  // Closing does not flush the page cache of every node.
  if (is_parallel(file->comm)) CALL_HDF5("finish", "the HDF5 file", H5Fflush(file->id, H5F_SCOPE_LOCAL));
  CALL_HDF5("finish", "the HDF5 file", H5Fclose(file->id));
  file->id = H5I_INVALID_HID;
  return 0;
}

void hdf5_force_close_file(Hdf5Group *file) {
  hid_t member;
  if (file->id <= 0) return;
  while (H5Fget_obj_ids(file->id, H5F_OBJ_LOCAL | (H5F_OBJ_ALL & ~H5F_OBJ_FILE), 1, &member) > 0) H5Idec_ref(member);
  H5Fclose(file->id);
}

bool hdf5_has_member(Hdf5Group group, const char *name) {
  return H5Lexists(group.id, name, H5P_DEFAULT) > 0 || H5Aexists(group.id, name) > 0;
}

PetscErrorCode hdf5_create_group(Hdf5Group parent, const char *name, Hdf5Group *group) {
  group->comm = parent.comm;
  CALL_HDF5("create", name, group->id = H5Gcreate2(parent.id, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  return 0;
}

PetscErrorCode hdf5_open_group(Hdf5Group parent, const char *name, Hdf5Group *group) {
  group->comm = parent.comm;
  CALL_HDF5("read", name, group->id = H5Gopen2(parent.id, name, H5P_DEFAULT));
  return 0;
}

PetscErrorCode hdf5_close_group(Hdf5Group *group) {
  CALL_HDF5("close", "a group", H5Gclose(group->id));
  group->id = H5I_INVALID_HID;
  return 0;
}

// `name` may be a path, whose intermediate groups are created.
static PetscErrorCode create_dataset(Hdf5Group group, const char *name, hid_t type, hid_t space, hid_t *dataset) {
  g_auto(Hdf5Handle) link = H5Pcreate(H5P_LINK_CREATE);
  H5Pset_create_intermediate_group(link, true);
  H5Pset_char_encoding(link, H5T_CSET_UTF8);
  CALL_HDF5("create", name, *dataset = H5Dcreate2(group.id, name, type, space, link, H5P_DEFAULT, H5P_DEFAULT));
  if (!is_parallel(group.comm)) return 0;
  char path[PATH_MAX];
  H5Fget_name(*dataset, path, sizeof path);
  hsize_t size = H5Dget_storage_size(*dataset);
  return preallocate_file(group.comm, path, size ? H5Dget_offset(*dataset) + size : 0);
}

static PetscErrorCode create_simple_dataset(Hdf5Group group, const char *name, hid_t type, int dimension_count,
                                            const hsize_t *shape, Hdf5Dataset *dataset) {
  g_auto(Hdf5Handle) space = H5Screate_simple(dimension_count, shape, nullptr);
  dataset->comm = group.comm;
  return create_dataset(group, name, type, space, &dataset->id);
}

PetscErrorCode hdf5_create_dataset(Hdf5Group group, const char *name, int dimension_count, const hsize_t *shape,
                                   Hdf5Dataset *dataset) {
  return create_simple_dataset(group, name, H5T_IEEE_F64LE, dimension_count, shape, dataset);
}

PetscErrorCode hdf5_create_integer_dataset(Hdf5Group group, const char *name, int dimension_count, const hsize_t *shape,
                                           Hdf5Dataset *dataset) {
  return create_simple_dataset(group, name, H5T_STD_I64LE, dimension_count, shape, dataset);
}

// Selects the hyperslab in the file dataspace `space`, and returns a memory dataspace of the same shape.
static hid_t select_hyperslab(hid_t space, const hsize_t *offsets, const hsize_t *counts) {
  H5Sselect_hyperslab(space, H5S_SELECT_SET, offsets, nullptr, counts, nullptr);
  return H5Screate_simple(H5Sget_simple_extent_ndims(space), counts, nullptr);
}

PetscErrorCode hdf5_write_hyperslab(Hdf5Dataset dataset, const hsize_t *offsets, const hsize_t *counts,
                                    const double *values) {
  g_auto(Hdf5Handle) space = H5Dget_space(dataset.id);
  if (H5Sget_simple_extent_npoints(space) == 0) return 0;
  g_auto(Hdf5Handle) memory_space = select_hyperslab(space, offsets, counts);
  g_auto(Hdf5Handle) transfer = H5Pcreate(H5P_DATASET_XFER);
  if (is_parallel(dataset.comm)) H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
  CALL_HDF5("write", "the HDF5 file", H5Dwrite(dataset.id, H5T_NATIVE_DOUBLE, memory_space, space, transfer, values));
  return 0;
}

PetscErrorCode hdf5_close_dataset(Hdf5Dataset *dataset) {
  CALL_HDF5("write", "the HDF5 file", H5Dclose(dataset->id));
  dataset->id = H5I_INVALID_HID;
  return 0;
}

PetscErrorCode hdf5_write_range(Hdf5Group group, const char *name, int64_t length, int64_t first, int64_t count,
                                const double *values) {
  Hdf5Dataset dataset;
  PetscCall(hdf5_create_dataset(group, name, 1, &(hsize_t){length}, &dataset));
  PetscCall(hdf5_write_hyperslab(dataset, &(hsize_t){first}, &(hsize_t){count}, values));
  return hdf5_close_dataset(&dataset);
}

PetscErrorCode hdf5_get_length(Hdf5Group group, const char *name, int64_t *length) {
  g_auto(Hdf5Handle) dataset = H5Dopen2(group.id, name, H5P_DEFAULT);
  CALL_HDF5("read", name, dataset);
  g_auto(Hdf5Handle) space = H5Dget_space(dataset);
  PetscCheck(H5Sget_simple_extent_ndims(space) == 1, group.comm, PETSC_ERR_FILE_UNEXPECTED,
             "%s is not a one-dimensional dataset", name);
  *length = H5Sget_simple_extent_npoints(space);
  return 0;
}

PetscErrorCode hdf5_read_range(Hdf5Group group, const char *name, int64_t first, int64_t count, double *values) {
  int64_t length = 0;
  PetscCall(hdf5_get_length(group, name, &length));
  if (count == 0) return 0;
  PetscCheck(first + count <= length, PETSC_COMM_SELF, PETSC_ERR_FILE_UNEXPECTED,
             "%s has %" PRId64 " values, expected at least %" PRId64, name, length, first + count);
  g_auto(Hdf5Handle) dataset = H5Dopen2(group.id, name, H5P_DEFAULT);
  g_auto(Hdf5Handle) space = H5Dget_space(dataset);
  g_auto(Hdf5Handle) memory_space = select_hyperslab(space, &(hsize_t){first}, &(hsize_t){count});
  CALL_HDF5("read", name, H5Dread(dataset, H5T_NATIVE_DOUBLE, memory_space, space, H5P_DEFAULT, values));
  return 0;
}

PetscErrorCode hdf5_write_doubles(Hdf5Group group, const char *name, int64_t count, const double *values) {
  return hdf5_write_range(group, name, count, 0, is_root(group.comm) ? count : 0, values);
}

PetscErrorCode hdf5_read_doubles(Hdf5Group group, const char *name, GArray *values) {
  int64_t count = 0;
  PetscCall(hdf5_get_length(group, name, &count));
  return hdf5_read_range(group, name, 0, count, (double *)(void *)g_array_set_size(values, count)->data);
}

PetscErrorCode hdf5_write_int_attribute(Hdf5Group group, const char *name, int count, const int *values) {
  g_auto(Hdf5Handle) space = H5Screate_simple(1, &(hsize_t){count}, nullptr);
  g_auto(Hdf5Handle) attribute = H5Acreate2(group.id, name, H5T_STD_I32LE, space, H5P_DEFAULT, H5P_DEFAULT);
  CALL_HDF5("create", name, attribute);
  if (count > 0) CALL_HDF5("write", name, H5Awrite(attribute, H5T_NATIVE_INT, values));
  return 0;
}

PetscErrorCode hdf5_get_attribute_length(Hdf5Group group, const char *name, int *count) {
  g_auto(Hdf5Handle) attribute = H5Aopen(group.id, name, H5P_DEFAULT);
  CALL_HDF5("read", name, attribute);
  g_auto(Hdf5Handle) space = H5Aget_space(attribute);
  *count = (int)H5Sget_simple_extent_npoints(space);
  return 0;
}

PetscErrorCode hdf5_read_int_attribute(Hdf5Group group, const char *name, int count, int *values) {
  g_auto(Hdf5Handle) attribute = H5Aopen(group.id, name, H5P_DEFAULT);
  CALL_HDF5("read", name, attribute);
  g_auto(Hdf5Handle) space = H5Aget_space(attribute);
  PetscCheck(H5Sget_simple_extent_npoints(space) == count, group.comm, PETSC_ERR_FILE_UNEXPECTED,
             "%s should have %d values", name, count);
  if (count > 0) CALL_HDF5("read", name, H5Aread(attribute, H5T_NATIVE_INT, values));
  return 0;
}

// Parallel HDF5 cannot write strings of variable length.
static hid_t create_string_type(size_t size) {
  hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, size);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

PetscErrorCode hdf5_write_string(Hdf5Group group, const char *name, const char *text) {
  g_auto(Hdf5Handle) type = create_string_type(strlen(text) + 1);
  g_auto(Hdf5Handle) space = H5Screate(H5S_SCALAR);
  g_auto(Hdf5Handle) dataset = H5I_INVALID_HID;
  PetscCall(create_dataset(group, name, type, space, &dataset));
  if (is_root(group.comm)) CALL_HDF5("write", name, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text));
  return 0;
}

PetscErrorCode hdf5_read_string(Hdf5Group group, const char *name, char **text) {
  g_auto(Hdf5Handle) dataset = H5Dopen2(group.id, name, H5P_DEFAULT);
  CALL_HDF5("read", name, dataset);
  g_auto(Hdf5Handle) type = H5Dget_type(dataset);
  g_auto(Hdf5Handle) space = H5Dget_space(dataset);
  bool is_string = H5Tget_class(type) == H5T_STRING && !H5Tis_variable_str(type);
  PetscCheck(is_string && H5Sget_simple_extent_npoints(space) == 1, group.comm, PETSC_ERR_FILE_UNEXPECTED,
             "%s is not a fixed-length string", name);
  g_autofree char *bytes = g_malloc0(H5Tget_size(type) + 1);
  CALL_HDF5("read", name, H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes));
  *text = g_utf8_make_valid(bytes, -1);
  return 0;
}
