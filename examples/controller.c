// Simulates the closed loop of inputs/trajectory2d.petsc with its stored feedback policy, and prints the trajectory.
//   mpicc controller.c $(pkg-config --cflags --libs pdeml) -o controller && ./controller outputs/trajectory2d.h5
#include <pdeml.h>
#include <stdio.h>

enum { STEP_COUNT = 200 };

static PdemlStatus simulate_closed_loop(Pdeml *controller) {
  double x = -1.5, y = -1.2, values[pdeml_value_count(controller)];  // Phi, a and b
  for (int step = 0; step < STEP_COUNT; step++) {
    const double t = (double)step / STEP_COUNT;
    const PdemlStatus status = pdeml_evaluate(controller, 1, (double[]){x, y, t}, values);
    if (status != PDEML_DONE) return status;
    printf("%g %g %g\n", t, x, y);
    x += values[1] / STEP_COUNT;
    y += values[2] / STEP_COUNT;
  }
  return PDEML_DONE;
}

int main(int argc, char **argv) {
  Pdeml *controller = NULL;
  PdemlStatus status = pdeml_start();
  if (status == PDEML_DONE) status = pdeml_load(MPI_COMM_SELF, argv[argc - 1], NULL, &controller);
  if (status == PDEML_DONE) status = simulate_closed_loop(controller);
  if (status != PDEML_DONE) fprintf(stderr, "%s\n", pdeml_message());
  pdeml_destroy(controller);
  pdeml_finish();
  return (int)status;
}
