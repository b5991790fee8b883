// The checkpoint serialiser: round trips, the stored layout of each encoding, and the rejection of mismatched entries.
#include "driver/error_handler.h"
#include "io/attachments.h"
#include "methods/common/state_archive.h"
#include "parallel/scratch.h"
#include "unit/problem_text.h"

#define ASSERT_SUCCESS(call) assert_int_equal(call, 0)

typedef struct {
  int64_t count;
  bool flag;
  GArray *samples;  // of double
} ExampleState;

static PetscErrorCode serialize_example(void *data, StateArchive *archive) {
  ExampleState *state = data;
  state_archive_serialize_int64(archive, "count", &state->count);
  state_archive_serialize_bool(archive, "flag", &state->flag);
  state_archive_serialize_array(archive, "samples", state->samples);
  return 0;
}

static GArray *create_doubles(guint count, const double *values) {
  return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(double)), values, count);
}

static void assert_doubles_equal(const GArray *actual, guint count, const double *expected) {
  assert_int_equal(actual->len, count);
  assert_memory_equal(actual->data, expected, count * sizeof *expected);
}

typedef struct {
  char *directory, *path;
  ArchiveGroup file;
} ArchiveFixture;

static int create_file(void **data) {
  ArchiveFixture *fixture = *data = g_new(ArchiveFixture, 1);
  fixture->directory = scratch_create();
  fixture->path = g_build_filename(fixture->directory, "state.h5", nullptr);
  fixture->file.mode = ARCHIVE_SAVE;
  return hdf5_create_file(PETSC_COMM_WORLD, fixture->path, &fixture->file.group);
}

static void reopen_file(ArchiveFixture *fixture) {
  ASSERT_SUCCESS(hdf5_close_file(&fixture->file.group));
  ASSERT_SUCCESS(MPI_Barrier(PETSC_COMM_WORLD));
  ASSERT_SUCCESS(hdf5_open_file(PETSC_COMM_WORLD, fixture->path, &fixture->file.group));
  fixture->file.mode = ARCHIVE_LOAD;
}

static int remove_file(void **data) {
  ArchiveFixture *fixture = *data;
  hdf5_force_close_file(&fixture->file.group);
  scratch_remove(fixture->directory);
  g_free(fixture->directory);
  g_free(fixture->path);
  g_free(fixture);
  return 0;
}

static void packed_archives_store_their_values_in_order(void **data) {
  ArchiveFixture *fixture = *data;
  g_autoptr(GArray) samples = create_doubles(2, (double[]){5, -7}), stored = create_doubles(0, nullptr);
  ExampleState saved = {42, true, samples};
  ASSERT_SUCCESS(archive_group_serialize_dataset(fixture->file, "dataset", serialize_example, &saved));
  ASSERT_SUCCESS(archive_group_serialize_attribute(fixture->file, "attribute", serialize_example, &saved));
  reopen_file(fixture);
  int integers[5];
  ASSERT_SUCCESS(hdf5_read_doubles(fixture->file.group, "dataset", stored));
  assert_doubles_equal(stored, 5, (double[]){42, 1, 2, 5, -7});
  ASSERT_SUCCESS(hdf5_read_int_attribute(fixture->file.group, "attribute", 5, integers));
  assert_memory_equal(integers, ((int[]){42, 1, 2, 5, -7}), sizeof integers);
  for (int is_attribute = 0; is_attribute < 2; is_attribute++) {
    ExampleState loaded = {.samples = g_array_set_size(stored, 0)};
    ASSERT_SUCCESS(is_attribute
                       ? archive_group_serialize_attribute(fixture->file, "attribute", serialize_example, &loaded)
                       : archive_group_serialize_dataset(fixture->file, "dataset", serialize_example, &loaded));
    assert_true(loaded.count == 42 && loaded.flag);
    assert_doubles_equal(loaded.samples, 2, (double[]){5, -7});
  }
}

static void packed_archives_of_the_wrong_length_are_rejected(void **data) {
  static const struct {
    const char *name, *message;
    int count;
    double values[5];
  } CASES[] = {{"truncated", "no valid entry flag", 1, {42}},
               {"extended", "has 5 values, expected 4", 5, {42, 1, 1, 5, 6}},
               {"huge_length", "no valid entry samples", 4, {42, 1, 1e15, 5}},
               {"nan_length", "no valid entry samples", 4, {42, 1, NAN, 5}}};
  ArchiveFixture *fixture = *data;
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
    ASSERT_SUCCESS(hdf5_write_doubles(fixture->file.group, CASES[i].name, CASES[i].count, CASES[i].values));
  reopen_file(fixture);
  for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
    g_autoptr(GArray) samples = create_doubles(0, nullptr);
    ExampleState loaded = {.samples = samples};
    assert_int_equal(archive_group_serialize_dataset(fixture->file, CASES[i].name, serialize_example, &loaded),
                     PETSC_ERR_USER_INPUT);
    assert_non_null(strstr(error_handler_get_message(), CASES[i].message));
  }
}

static void indexed_archives_check_their_keys(void **data) {
  ArchiveFixture *fixture = *data;
  g_autoptr(GArray) samples = create_doubles(2, (double[]){0.5, -7});
  g_autoptr(StateArchive) saving = state_archive_create(), matching = nullptr, mismatched = nullptr;
  ASSERT_SUCCESS(serialize_example(&(ExampleState){INT64_C(1) << 40, true, samples}, saving));
  ASSERT_SUCCESS(state_archive_write(saving, fixture->file.group));
  reopen_file(fixture);
  g_autofree char *index = nullptr;
  ASSERT_SUCCESS(hdf5_read_string(fixture->file.group, "entries", &index));
  assert_string_equal(index, "count 1\nflag 1\nsamples 2\n");

  ExampleState loaded = {.samples = g_array_set_size(samples, 0)};
  ASSERT_SUCCESS(state_archive_read(fixture->file.group, &matching));
  ASSERT_SUCCESS(serialize_example(&loaded, matching));
  ASSERT_SUCCESS(state_archive_check(matching, PETSC_COMM_WORLD));
  assert_true(loaded.count == INT64_C(1) << 40 && loaded.flag);
  assert_doubles_equal(loaded.samples, 2, (double[]){0.5, -7});

  ASSERT_SUCCESS(state_archive_read(fixture->file.group, &mismatched));
  assert_true(state_archive_serialize_value(mismatched, "other", 3) == 3);
  assert_int_equal(state_archive_check(mismatched, PETSC_COMM_WORLD), PETSC_ERR_USER_INPUT);
  assert_non_null(strstr(error_handler_get_message(), "the entry other"));
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(packed_archives_store_their_values_in_order, create_file, remove_file),
      cmocka_unit_test_setup_teardown(packed_archives_of_the_wrong_length_are_rejected, create_file, remove_file),
      cmocka_unit_test_setup_teardown(indexed_archives_check_their_keys, create_file, remove_file)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  PetscCall(error_handler_push());
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscPopErrorHandler());
  PetscCall(PetscFinalize());
  return failures;
}
