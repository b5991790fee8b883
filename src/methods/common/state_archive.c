// An indexed archive is stored as the dataset "values", the string "entries" with a line `key count` for each entry,
// and the string "checksum", which is the MD5 of both.
#include "methods/common/state_archive.h"

#include "io/attachments.h"

struct StateArchive {
  ArchiveMode mode;
  GArray *values;                     // of double
  GString *index;                     // the text of "entries"; null in a packed archive
  size_t value_offset, index_offset;  // of the next entry to load
  const char *mismatched_key;         // of the first entry that could not be loaded, or null
};

static StateArchive *create_archive(ArchiveMode mode, bool is_indexed) {
  StateArchive *archive = g_new(StateArchive, 1);
  *archive = (StateArchive){.mode = mode,
                            .values = g_array_new(FALSE, FALSE, sizeof(double)),
                            .index = is_indexed ? g_string_new(nullptr) : nullptr};
  return archive;
}

StateArchive *state_archive_create(void) { return create_archive(ARCHIVE_SAVE, true); }

void state_archive_destroy(StateArchive *archive) {
  if (!archive) return;
  if (archive->index) g_string_free(archive->index, TRUE);
  g_array_unref(archive->values);
  g_free(archive);
}

bool state_archive_is_loading(const StateArchive *archive) { return archive->mode == ARCHIVE_LOAD; }

bool state_archive_has_entry(const StateArchive *archive, const char *key) {
  g_autofree char *prefix = g_strdup_printf("%s ", key);
  return !state_archive_is_loading(archive) || g_str_has_prefix(archive->index->str + archive->index_offset, prefix);
}

// Entries

static size_t count_remaining_values(const StateArchive *archive) {
  return archive->values->len - archive->value_offset;
}

static void save_entry(StateArchive *archive, const char *key, size_t count, const double *values) {
  if (archive->index) g_string_append_printf(archive->index, "%s %zu\n", key, count);
  g_array_append_vals(archive->values, values, count);
}

static void record_mismatch(StateArchive *archive, const char *key) {
  if (!archive->mismatched_key) archive->mismatched_key = key;
}

static void load_entry(StateArchive *archive, const char *key, size_t count, double *values) {
  g_autofree char *line = g_strdup_printf("%s %zu\n", key, count);
  const bool matches_index = !archive->index || g_str_has_prefix(archive->index->str + archive->index_offset, line);
  if (!matches_index || count > count_remaining_values(archive)) record_mismatch(archive, key);
  if (archive->mismatched_key) return;
  if (count > 0) memcpy(values, array_get_doubles(archive->values) + archive->value_offset, count * sizeof *values);
  archive->index_offset += strlen(line), archive->value_offset += count;
}

void state_archive_serialize_doubles(StateArchive *archive, const char *key, size_t count, double *values) {
  if (state_archive_is_loading(archive))
    load_entry(archive, key, count, values);
  else
    save_entry(archive, key, count, values);
}

void state_archive_serialize_double(StateArchive *archive, const char *key, double *value) {
  state_archive_serialize_doubles(archive, key, 1, value);
}

double state_archive_serialize_value(StateArchive *archive, const char *key, double value) {
  state_archive_serialize_double(archive, key, &value);
  return value;
}

void state_archive_serialize_int(StateArchive *archive, const char *key, int *value) {
  *value = (int)state_archive_serialize_value(archive, key, *value);
}

void state_archive_serialize_int64(StateArchive *archive, const char *key, int64_t *value) {
  *value = (int64_t)state_archive_serialize_value(archive, key, (double)*value);
}

void state_archive_serialize_bool(StateArchive *archive, const char *key, bool *value) {
  *value = state_archive_serialize_value(archive, key, *value) != 0;
}

// Every element has at least one value, which bounds the allocation that a corrupt length can cause.
static void resize_array(StateArchive *archive, const char *key, GArray *array, double length) {
  if (!(length >= 0 && length <= (double)count_remaining_values(archive))) record_mismatch(archive, key);
  if (!archive->mismatched_key) g_array_set_size(array, (guint)length);
}

void state_archive_serialize_length(StateArchive *archive, const char *key, GArray *array) {
  const double length = state_archive_serialize_value(archive, key, array->len);
  if (state_archive_is_loading(archive)) resize_array(archive, key, array, length);
}

// The count on the next line of the index, or 0 at its end.
static double peek_entry_count(const StateArchive *archive) {
  const char *space = strchr(archive->index->str + archive->index_offset, ' ');
  return space ? (double)g_ascii_strtoull(space, nullptr, 10) : 0;
}

void state_archive_serialize_array(StateArchive *archive, const char *key, GArray *array) {
  if (!archive->index)
    state_archive_serialize_length(archive, key, array);
  else if (state_archive_is_loading(archive))
    resize_array(archive, key, array, peek_entry_count(archive));
  state_archive_serialize_doubles(archive, key, array->len, array_get_doubles(array));
}

void state_archive_serialize_timestamp(StateArchive *archive, const char *key, double now, double *timestamp) {
  const double elapsed_seconds = state_archive_serialize_value(archive, key, now - *timestamp);
  if (state_archive_is_loading(archive)) *timestamp = now - elapsed_seconds;
}

void state_archive_serialize_adam(StateArchive *archive, Network *network) {
  const size_t count = 2 * (size_t)network_get_weight_count(network);
  g_autofree double *moments = g_new0(double, count);
  int step_count = network_get_moments(network, moments);
  state_archive_serialize_int(archive, "adam_steps", &step_count);
  if (step_count > 0) state_archive_serialize_doubles(archive, "adam_moments", count, moments);
  if (state_archive_is_loading(archive)) network_set_moments(network, step_count, moments);
}

// Indexed archives

// The values are hashed in little-endian byte order, so that a checkpoint is portable.
static char *compute_checksum(const StateArchive *archive) {
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
  g_checksum_update(checksum, (const guchar *)archive->index->str, (gssize)archive->index->len);
  for (guint i = 0; i < archive->values->len; i++) {
    guint64 bits;
    memcpy(&bits, array_get_doubles(archive->values) + i, sizeof bits);
    bits = GUINT64_TO_LE(bits);
    g_checksum_update(checksum, (const guchar *)&bits, sizeof bits);
  }
  return g_strdup(g_checksum_get_string(checksum));
}

PetscErrorCode state_archive_write(const void *data, Hdf5Group group) {
  const StateArchive *archive = data;
  g_autofree char *checksum = compute_checksum(archive);
  PetscFunctionBeginUser;
  PetscCall(hdf5_write_string(group, "entries", archive->index->str));
  PetscCall(hdf5_write_doubles(group, "values", archive->values->len, array_get_doubles(archive->values)));
  PetscCall(hdf5_write_string(group, "checksum", checksum));
  PetscFunctionReturn(0);
}

bool state_archive_exists(Hdf5Group group) {
  return hdf5_has_member(group, "entries") || hdf5_has_member(group, "values");
}

PetscErrorCode state_archive_read(Hdf5Group group, StateArchive **result) {
  g_autoptr(StateArchive) archive = create_archive(ARCHIVE_LOAD, true);
  g_autofree char *index = nullptr, *expected = nullptr;
  PetscFunctionBeginUser;
  PetscCall(hdf5_read_string(group, "entries", &index));
  PetscCall(hdf5_read_doubles(group, "values", archive->values));
  PetscCall(hdf5_read_string(group, "checksum", &expected));
  g_string_append(archive->index, index);
  g_autofree char *actual = compute_checksum(archive);
  PetscCheck(g_str_equal(actual, expected), group.comm, PETSC_ERR_USER_INPUT,
             "the checkpoint is damaged: the checksum of its state is %s, expected %.40s", actual, expected);
  *result = g_steal_pointer(&archive);
  PetscFunctionReturn(0);
}

PetscErrorCode state_archive_check(const StateArchive *archive, MPI_Comm comm) {
  PetscCheck(!archive->mismatched_key, comm, PETSC_ERR_USER_INPUT,
             "-restart: the checkpoint's state does not fit this solve: the entry %s is missing or has another length",
             archive->mismatched_key);
  return 0;
}

// Packed archives

// Saves or loads an array of double as one member of a group.
typedef PetscErrorCode (*ArrayStorage)(ArchiveGroup group, const char *name, GArray *array);

PetscErrorCode archive_group_serialize_array(ArchiveGroup group, const char *name, GArray *array) {
  return group.mode == ARCHIVE_LOAD ? hdf5_read_doubles(group.group, name, array)
                                    : hdf5_write_doubles(group.group, name, array->len, array_get_doubles(array));
}

static PetscErrorCode serialize_int_attribute(ArchiveGroup group, const char *name, GArray *array) {
  int count = (int)array->len;
  if (group.mode == ARCHIVE_LOAD) PetscCall(hdf5_get_attribute_length(group.group, name, &count));
  g_autofree int *integers = g_new(int, count + 1);
  if (group.mode == ARCHIVE_SAVE) {
    for (int i = 0; i < count; i++) integers[i] = (int)array_get_doubles(array)[i];
    return hdf5_write_int_attribute(group.group, name, count, integers);
  }
  PetscCall(hdf5_read_int_attribute(group.group, name, count, integers));
  for (int i = 0; i < count; i++) g_array_append_vals(array, &(double){integers[i]}, 1);
  return 0;
}

static PetscErrorCode serialize_packed(ArchiveGroup group, const char *name, ArrayStorage storage,
                                       StateSerializer serialize, void *state) {
  g_autoptr(StateArchive) archive = create_archive(group.mode, false);
  if (group.mode == ARCHIVE_LOAD) PetscCall(storage(group, name, archive->values));
  PetscCall(serialize(state, archive));
  if (group.mode == ARCHIVE_SAVE) return storage(group, name, archive->values);
  PetscCheck(!archive->mismatched_key, group.group.comm, PETSC_ERR_USER_INPUT,
             "the checkpoint is damaged: %s has no valid entry %s", name, archive->mismatched_key);
  PetscCheck(count_remaining_values(archive) == 0, group.group.comm, PETSC_ERR_USER_INPUT,
             "the checkpoint is damaged: %s has %u values, expected %zu", name, archive->values->len,
             archive->value_offset);
  return 0;
}

PetscErrorCode archive_group_serialize_dataset(ArchiveGroup group, const char *name, StateSerializer serialize,
                                               void *state) {
  return serialize_packed(group, name, archive_group_serialize_array, serialize, state);
}

PetscErrorCode archive_group_serialize_attribute(ArchiveGroup group, const char *name, StateSerializer serialize,
                                                 void *state) {
  return serialize_packed(group, name, serialize_int_attribute, serialize, state);
}

PetscErrorCode archive_group_serialize_string(ArchiveGroup group, const char *name, char *buffer, size_t size) {
  if (group.mode == ARCHIVE_SAVE) return hdf5_write_string(group.group, name, buffer);
  g_autofree char *text = nullptr;
  PetscCall(hdf5_read_string(group.group, name, &text));
  g_strlcpy(buffer, text, size);
  return 0;
}

PetscErrorCode archive_group_open_subgroup(ArchiveGroup parent, const char *name, ArchiveGroup *subgroup) {
  subgroup->mode = parent.mode;
  return (parent.mode == ARCHIVE_LOAD ? hdf5_open_group : hdf5_create_group)(parent.group, name, &subgroup->group);
}
