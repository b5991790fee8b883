// The checkpoint serialiser of all methods: a solver's state as a sequence of keyed entries, the same on every rank.
//
// The same calls in the same order save a state and load it, so a single StateSerializer describes both directions.
#pragma once

#include "io/hdf5_group.h"
#include "network/network.h"

typedef struct StateArchive StateArchive;
typedef PetscErrorCode (*StateSerializer)(void *state, StateArchive *archive);

// Entries. When loading, an entry that does not match the stored one is left unchanged, as are all later ones, and the
// archive records its key for the error message. Keys must outlive the archive.

void state_archive_serialize_doubles(StateArchive *archive, const char *key, size_t count, double *values);
void state_archive_serialize_double(StateArchive *archive, const char *key, double *value);
void state_archive_serialize_int(StateArchive *archive, const char *key, int *value);
void state_archive_serialize_int64(StateArchive *archive, const char *key, int64_t *value);
void state_archive_serialize_bool(StateArchive *archive, const char *key, bool *value);
// Returns the stored value when loading, and `value` otherwise: `x = state_archive_serialize_value(archive, "x", x)`
// serialises an enum or any other arithmetic type.
double state_archive_serialize_value(StateArchive *archive, const char *key, double value);
// The length of `array`, whose elements the caller serialises next. Loading resizes it.
void state_archive_serialize_length(StateArchive *archive, const char *key, GArray *array);
// An array of double with its length. Loading resizes it.
void state_archive_serialize_array(StateArchive *archive, const char *key, GArray *array);
// A past reading of the clock, stored as the seconds from `*timestamp` until `now`.
void state_archive_serialize_timestamp(StateArchive *archive, const char *key, double now, double *timestamp);
// The moments and the step count of the network's Adam optimiser.
void state_archive_serialize_adam(StateArchive *archive, Network *network);

bool state_archive_is_loading(const StateArchive *archive);
// For an optional entry of an indexed archive: false only when loading, if the next entry has another key.
bool state_archive_has_entry(const StateArchive *archive, const char *key);

// Indexed archives fill an HDF5 group with the values, their keys and a checksum. They live in memory, so the entries
// can be serialised at another time than the file is open.

// An empty archive for saving.
StateArchive *state_archive_create(void);
void state_archive_destroy(StateArchive *archive);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StateArchive, state_archive_destroy)

// Collective. A StateWriter.
[[nodiscard]] PetscErrorCode state_archive_write(const void *archive, Hdf5Group group);
// Collective. Creates an archive for loading, and fails if the checksum does not match.
[[nodiscard]] PetscErrorCode state_archive_read(Hdf5Group group, StateArchive **archive);
bool state_archive_exists(Hdf5Group group);
// Raises an input error if an entry has not matched.
[[nodiscard]] PetscErrorCode state_archive_check(const StateArchive *archive, MPI_Comm comm);

// Packed archives are single members of an HDF5 group, with the values of their entries in order and without the keys.
// These calls are collective, and save or load at once.

typedef enum { ARCHIVE_SAVE, ARCHIVE_LOAD } ArchiveMode;

typedef struct {
  Hdf5Group group;
  ArchiveMode mode;
} ArchiveGroup;

// The entries of `serialize` as the dataset `name`. Loading fails unless they consume exactly the stored values.
[[nodiscard]] PetscErrorCode archive_group_serialize_dataset(ArchiveGroup group, const char *name,
                                                             StateSerializer serialize, void *state);
// The same as an attribute of 32-bit integers.
[[nodiscard]] PetscErrorCode archive_group_serialize_attribute(ArchiveGroup group, const char *name,
                                                               StateSerializer serialize, void *state);
// An array of double as the dataset `name`. Loading resizes it.
[[nodiscard]] PetscErrorCode archive_group_serialize_array(ArchiveGroup group, const char *name, GArray *array);
// The string in buffer[size] as the dataset `name`. Loading truncates it to fit.
[[nodiscard]] PetscErrorCode archive_group_serialize_string(ArchiveGroup group, const char *name, char *buffer,
                                                            size_t size);
// Creates or opens the subgroup `name`. The caller closes `subgroup->group`.
[[nodiscard]] PetscErrorCode archive_group_open_subgroup(ArchiveGroup parent, const char *name, ArchiveGroup *subgroup);
