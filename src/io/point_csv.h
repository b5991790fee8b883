// CSV files whose rows are points in a problem's domain: those of -probe and -data.
#pragma once

#include "io/csv_table.h"
#include "problem/problem.h"

// Appends [row][axis_count] to `points`, an array of double. Returns null if an axis has no column, or a point is
// outside the bounding box. `value_names` is the null-terminated list of the other meaningful column names.
[[nodiscard]] CsvTable *point_csv_read(const char *path, const Problem *problem, const char *const *value_names,
                                       GArray *points, Error *error);
// The same, and appends [row][field_count] to `values`, with NaN for a missing measurement.
[[nodiscard]] CsvTable *point_csv_read_measurements(const char *path, const Problem *problem, GArray *points,
                                                    GArray *values, Error *error);

// Fails at the first of the table's points[row][axis_count] that is outside the problem's -region or -mesh.
[[nodiscard]] bool point_csv_check_geometry(const CsvTable *table, const Problem *problem, const double *points,
                                            Error *error);
