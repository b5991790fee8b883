# unit/test_*.c run alone, parallel/test_*.c on one and three ranks, many_ranks/ on 64, and every test_*.py under pytest.
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(STATUS "cmocka is missing, so the tests are not built")
  return()
endif()

set(PDEML_PYTHON python3 CACHE STRING "A Python that has pytest, numpy and h5py")
file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/local-mpi.env LOCAL_MPI REGEX "^[A-Z]")
add_custom_target(test_programs)

function(add_test_program name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE pdeml_library PkgConfig::CMOCKA)
  add_dependencies(test_programs ${name})
endfunction()

function(register_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "${LOCAL_MPI};OPENBLAS_NUM_THREADS=1;PDEML_PROGRAM=$<TARGET_FILE:pdeml>")
endfunction()

file(GLOB UNIT_SOURCES CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${UNIT_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  add_test_program(${name} ${source})
  register_test(unit/${name} ${name})
endforeach()

file(GLOB PARALLEL_SOURCES CONFIGURE_DEPENDS parallel/test_*.c)
foreach(source ${PARALLEL_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  add_test_program(parallel_${name} ${source})
  foreach(ranks 1 3)
    register_test(parallel/${name}/${ranks} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                  $<TARGET_FILE:parallel_${name}>)
    # An mpirun that ends may remove the session directory of one that is starting.
    set_tests_properties(parallel/${name}/${ranks} PROPERTIES RESOURCE_LOCK mpirun)
  endforeach()
endforeach()

add_test_program(many_agreement many_ranks/test_agreement.c)
register_test(many_ranks/test_agreement ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 64 $<TARGET_FILE:many_agreement>)
add_test_program(many_gram_matrix many_ranks/test_gram_matrix.c)
register_test(many_ranks/test_gram_matrix ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 17
              $<TARGET_FILE:many_gram_matrix>)

file(GLOB_RECURSE PYTHON_TESTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(FILTER PYTHON_TESTS EXCLUDE REGEX "^cuda/")
foreach(path ${PYTHON_TESTS})
  string(REGEX REPLACE "\\.py$" "" name ${path})
  register_test(${name} ${PDEML_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${path})
endforeach()

# Ranks that yield their core while waiting are starved by any busy process.
set_tests_properties(many_ranks/test_agreement many_ranks/test_failures many_ranks/test_gram_matrix
                     PROPERTIES RUN_SERIAL ON)

if(PDEML_HAS_CUDA)
  add_subdirectory(cuda)
endif()
