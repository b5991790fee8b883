#include "io/attachments.h"

#include "parallel/broadcast.h"

Attachments *attachments_create(void) {
  Attachments *attachments = g_new(Attachments, 1);
  *attachments = (Attachments){g_ptr_array_new_with_free_func(g_free),
                               .arrays = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref)};
  return attachments;
}

void attachments_destroy(Attachments *attachments) {
  if (!attachments) return;
  g_ptr_array_unref(attachments->names);
  g_ptr_array_unref(attachments->arrays);
  g_free(attachments);
}

GArray *attachments_add(Attachments *attachments, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_ptr_array_add(attachments->names, g_strdup_vprintf(format, arguments));
  va_end(arguments);
  GArray *array = g_array_new(FALSE, TRUE, sizeof(double));
  g_ptr_array_add(attachments->arrays, array);
  return array;
}

const GArray *attachments_find(const Attachments *attachments, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *name = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  guint index;
  return g_ptr_array_find_with_equal_func(attachments->names, name, g_str_equal, &index)
             ? attachments->arrays->pdata[index]
             : nullptr;
}

PetscErrorCode attachments_broadcast(Attachments *attachments, MPI_Comm comm) {
  guint count = attachments->names->len;
  PetscCallMPI(MPI_Bcast(&count, 1, MPI_UNSIGNED, 0, comm));
  for (guint i = attachments->replicated_count; i < count; i++) {
    g_autofree char *name = is_root(comm) ? g_strdup(attachments->names->pdata[i]) : nullptr;
    PetscCall(broadcast_string(comm, &name));
    PetscCall(broadcast_array(
        comm, is_root(comm) ? attachments->arrays->pdata[i] : attachments_add(attachments, "%s", name)));
  }
  attachments->replicated_count = count;
  return 0;
}

PetscErrorCode attachments_write(const Attachments *attachments, Hdf5Group file) {
  for (guint i = 0; i < attachments->names->len; i++) {
    g_autofree char *name_path = g_strdup_printf("input/files/%u/name", i);
    g_autofree char *values_path = g_strdup_printf("input/files/%u/values", i);
    const GArray *array = attachments->arrays->pdata[i];
    PetscCall(hdf5_write_string(file, name_path, attachments->names->pdata[i]));
    PetscCall(hdf5_write_doubles(file, values_path, array->len, array_get_doubles(array)));
  }
  return 0;
}

static PetscErrorCode read_attachment(Attachments *attachments, Hdf5Group group) {
  g_autofree char *name = nullptr;
  PetscCall(hdf5_read_string(group, "name", &name));
  return hdf5_read_doubles(group, "values", attachments_add(attachments, "%s", name));
}

PetscErrorCode attachments_read(Attachments *attachments, Hdf5Group file) {
  for (;; attachments->replicated_count++) {
    g_autofree char *path = g_strdup_printf("input/files/%u", attachments->replicated_count);
    Hdf5Group group;
    if (!hdf5_has_member(file, path)) return 0;
    PetscCall(hdf5_open_group(file, path, &group));
    PetscCall(read_attachment(attachments, group));
    PetscCall(hdf5_close_group(&group));
  }
}
