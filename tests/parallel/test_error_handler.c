// The error handler appends a traceback to internal errors only.
#include "driver/error_handler.h"
#include "unit/problem_text.h"

static PetscErrorCode raise_error(PetscErrorCode code) { SETERRQ(PETSC_COMM_SELF, code, "value %d is invalid", 7); }

static PetscErrorCode propagate_error(PetscErrorCode code) {
  PetscCall(raise_error(code));
  return 0;
}

static void an_internal_error_has_its_own_traceback(void **) {
  assert_int_equal(propagate_error(PETSC_ERR_ARG_WRONG), PETSC_ERR_ARG_WRONG);
  const char *text = error_handler_describe(propagate_error(PETSC_ERR_PLIB));
  const char *pattern =
      "^internal error: value 7 is invalid\n"
      "  in raise_error at .*test_error_handler.c:\\d+\n"
      "  in propagate_error at .*test_error_handler.c:\\d+$";
  if (!g_regex_match_simple(pattern, text, 0, 0)) fail_msg("%s", text);
  assert_int_equal(error_get_exit_status(PETSC_ERR_PLIB), PDEML_FAILED);
}

static void input_and_file_errors_have_only_their_message(void **) {
  assert_string_equal(error_handler_describe(propagate_error(PETSC_ERR_USER_INPUT)), "value 7 is invalid");
  assert_string_equal(error_handler_describe(propagate_error(PETSC_ERR_FILE_WRITE)), "value 7 is invalid");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(an_internal_error_has_its_own_traceback),
                                     cmocka_unit_test(input_and_file_errors_have_only_their_message)};
  PetscCall(PetscInitialize(&argc, &argv, nullptr, nullptr));
  PetscCall(error_handler_push());
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  PetscCall(PetscPopErrorHandler());
  PetscCall(PetscFinalize());
  return failures;
}
