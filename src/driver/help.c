// Options are declared by reading them, so the lists come from preparing to solve an example.
#include "driver/help.h"

#include <math.h>

#include "driver/reference.h"
#include "output/grid.h"
#include "output/policy_report.h"

static const char EXAMPLE[] =
    "  -domain   \"x = 0..1\"\n"
    "  -time     \"t = 0..0.1\"\n"
    "  -equation \"u_t = u_xx\"\n"
    "  -initial  \"u = sin(pi*x)\"\n"
    "  -boundary \"all: u = 0\"\n";
static const char CONTROL_EXAMPLE[] =
    "-time t=0..1\n-state x\n-control a\n-dynamics x_t=a\n-running_cost a^2\n-start 0\n";

static PetscErrorCode describe_method(SolveContext job, const Input *input, const Method *method, GString *text) {
  job.options = options_create(job.comm, input);
  method_registry_complete_context(&job);
  void *plan = NULL;
  PetscCall(method->prepare(&job, &plan));
  g_string_append_printf(text, "Options of -method %s:\n", method->name);
  options_describe(job.options, text);
  PetscCall(method->release(plan));
  options_destroy(job.options);
  return 0;
}

static PetscErrorCode describe_general(SolveContext job, const Input *input, GString *text) {
  Options *options = options_create(job.comm, input);
  Request request;
  View view;
  Judging judging;
  PetscCall(request_read(options, &request));
  job.options = options;
  PetscCall(reference_prepare(&job, NULL, &(Reference){0}));
  PetscCall(view_read_options(options, job.problem, &view));
  PetscCall(judging_read(options, input, NULL, false, &judging));
  g_string_append_printf(text,
                         "Usage: mpirun -n RANKS pdeml -opt FILE [options]\n\n"
                         "Solves the partial differential equation in FILE, such as:\n%s\nOptions:\n",
                         EXAMPLE);
  options_describe(options, text);
  g_string_append(text,
                  "\nPETSc's options, such as -tao_monitor, -ksp_type and -log_view, have their usual effect.\n"
                  "Exit status: 0 done, 1 failed, 2 bad input, 3 written but unfinished.\n");
  view_release(&view);
  options_destroy(options);
  return 0;
}

static Problem *example_problem(const char *text) {
  Error error;
  Input *input = input_create((const char *const[]){NULL}, &error);
  Problem *problem = input_add_file(input, "example", text, &error) ? input_create_problem(input, &error) : NULL;
  input_destroy(input);
  return problem;
}

PetscErrorCode help_describe(const SolveContext *asking, const Request *request, GString *text) {
  Error error;
  const Method *method = NULL;
  if (request->method) PetscCall(request_method(request, asking->options, NULL, &method));
  Problem *control = example_problem(CONTROL_EXAMPLE), *equation = example_problem(EXAMPLE);
  PetscCheck(equation && control, asking->comm, PETSC_ERR_PLIB, "the examples are not accepted");
  Input *input = input_create((const char *const[]){NULL}, &error);
  const SolveContext job = {.comm = asking->comm,
                            .problem = method == method_registry_get_default(control) ? control : equation,
                            .tolerance = NAN,
                            .deadline = INFINITY,
                            .quiet = true};
  PetscCall(method ? describe_method(job, input, method, text) : describe_general(job, input, text));
  problem_destroy(equation);
  problem_destroy(control);
  input_destroy(input);
  return 0;
}
