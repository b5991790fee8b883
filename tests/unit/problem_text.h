// Test helpers: a Problem from lines of the form `-name value`, without quotes. A line that starts with '>' instead of
// the dash is a statement on the command line.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "expr/program.h"
#include "language/create_problem.h"
#include "problem/view.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Problem, problem_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Graph, graph_destroy)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_destroy)

static inline bool is_close(double value, double expected, double tolerance) {
  return fabs(value - expected) <= tolerance * (1 + fabs(expected));
}

static inline Problem *try_problem_with_files(const char *text, const ProblemFiles *files, Error *error) {
  g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
  int count = g_strv_length(lines);
  g_autofree Statement *statements = g_new(Statement, count);
  g_autofree Segment *segments = g_new(Segment, count);
  for (int i = 0; i < count; i++) {
    char *space = strchr(lines[i], ' ');
    *space = '\0';
    segments[i] = (Segment){0, i + 1, (int)(space - lines[i]) + 2};
    statements[i] = (Statement){lines[i] + 1, space + 1, lines[i][0] == '>' ? nullptr : "in", 1, &segments[i]};
  }
  return problem_create_with_files(count, statements, files, false, error);
}

static inline Problem *try_problem(const char *text, Error *error) {
  return try_problem_with_files(text, nullptr, error);
}

static inline Problem *make_problem(const char *text) {
  Error error;
  Problem *problem = try_problem(text, &error);
  if (!problem) fail_msg("%.300s\nwas rejected: %s", text, error.message);
  return problem;
}

// Evaluates `e` at one point, where inputs[count] have values[count].
static inline double evaluate_at_point(const Graph *graph, Expr e, int count, const Expr *inputs,
                                       const double *values) {
  g_autofree const double **columns = g_new(const double *, count);
  for (int i = 0; i < count; i++) columns[i] = &values[i];
  g_autoptr(Program) program = program_compile(graph, count, inputs, 1, &e);
  assert_non_null(program);
  double value = NAN;
  program_run(program, 1, columns, (double *[]){&value});
  return value;
}

static inline void assert_description_contains(const Problem *problem, const char *expected) {
  g_autoptr(GString) text = g_string_new("");
  problem_describe(problem, text);
  if (!strstr(text->str, expected)) fail_msg("%s\nlacks\n%s", text->str, expected);
}

static inline void assert_describes(const char *input, const char *expected) {
  g_autoptr(Problem) problem = make_problem(input);
  assert_description_contains(problem, expected);
}
