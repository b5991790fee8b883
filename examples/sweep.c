// A parameter sweep: solves an input for several values of its -let "nu", and prints the solution at the point three
// quarters of the way along each axis.
//   mpicc sweep.c $(pkg-config --cflags --libs pdeml) -o sweep && mpirun -n 2 ./sweep burgers.petsc 0.1 0.01
#include <pdeml.h>
#include <stdio.h>

static void check_status(PdemlStatus status) {
  if (status == PDEML_DONE) return;
  fprintf(stderr, "%s\n", pdeml_message());
  MPI_Abort(MPI_COMM_WORLD, (int)status);
}

int main(int argc, char **argv) {
  int rank;
  check_status(pdeml_start());
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 2; i < argc; i++) {
    char options[256];
    Pdeml *pdeml;
    snprintf(options, sizeof options, "-let 'nu = %s' -tolerance 1e-8", argv[i]);
    check_status(pdeml_read(MPI_COMM_WORLD, argv[1], options, &pdeml));
    check_status(pdeml_solve(pdeml));

    double point[pdeml_axis_count(pdeml)], values[pdeml_value_count(pdeml)];
    for (int k = 0; k < pdeml_axis_count(pdeml); k++)
      point[k] = (pdeml_axis(pdeml, k).low + 3 * pdeml_axis(pdeml, k).high) / 4;
    check_status(pdeml_evaluate(pdeml, 1, point, values));
    if (rank == 0)
      printf("nu = %s: %s = %.12g, estimated error %.1e\n", argv[i], pdeml_value_name(pdeml, 0), values[0],
             pdeml_figure(pdeml, "error_estimate"));
    pdeml_destroy(pdeml);
  }
  return (int)pdeml_finish();
}
