# The label `cuda` runs on the emulation. scripts/gpu-check runs some of the same programs without it.
set(OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_file(SOLVER_HEADER cusolver_common.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
file(STRINGS ${SOLVER_HEADER} SOLVER_MAJOR REGEX "define CUSOLVER_VER_MAJOR")
string(REGEX MATCH "[0-9]+" SOLVER_MAJOR "${SOLVER_MAJOR}")

function(add_emulation name)
  add_library(${name} SHARED EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(${name} PRIVATE PDEML_EMULATION_DIRECTORY="${OUTPUT_DIRECTORY}"
                             PDEML_EMULATION_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/emulation"
                             PDEML_C_COMPILER="${CMAKE_C_COMPILER}")
  # ASan cannot follow the threads' coroutines, or share a program with the hooks of -fsanitize=thread.
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  target_compile_options(${name} PRIVATE -fno-sanitize=all -O2 -Wall -Wextra $<$<BOOL:${PDEML_WERROR}>:-Werror>)
  target_link_libraries(${name} PRIVATE PkgConfig::SUPPORT ${CMAKE_DL_LIBS} m)
  add_dependencies(test_programs ${name})
endfunction()

add_emulation(emulated_driver emulation/algebra.c emulation/driver.c emulation/memory.c emulation/threads.c)
target_link_libraries(emulated_driver PRIVATE ${LINEAR_ALGEBRA} -Wl,-Bsymbolic-functions)
add_emulation(emulated_compiler emulation/compiler.c)

# The directory `driver` leaves NVRTC real.
file(MAKE_DIRECTORY ${OUTPUT_DIRECTORY}/driver ${OUTPUT_DIRECTORY}/compiler)
foreach(name libcuda.so.1 libcublas.so.${CUDAToolkit_VERSION_MAJOR} libcusolver.so.${SOLVER_MAJOR})
  file(CREATE_LINK ../libemulated_driver.so ${OUTPUT_DIRECTORY}/driver/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../libemulated_compiler.so ${OUTPUT_DIRECTORY}/compiler/libnvrtc.so.${CUDAToolkit_VERSION_MAJOR} SYMBOLIC)

function(register_cuda_test name)
  register_test(cuda/${name} ${ARGN})
  set_property(TEST cuda/${name} APPEND PROPERTY ENVIRONMENT PDEML_NVRTC=${CUDA_nvrtc_LIBRARY}
               "LD_LIBRARY_PATH=${OUTPUT_DIRECTORY}/driver:${OUTPUT_DIRECTORY}/compiler:$ENV{LD_LIBRARY_PATH}")
  set_property(TEST cuda/${name} PROPERTY LABELS cuda)
endfunction()

foreach(stem test_collocation test_normal_equations test_rollout test_emulation)
  add_test_program(cuda_${stem} ${stem}.c)
  register_cuda_test(${stem} cuda_${stem})
endforeach()
foreach(stem test_collocation test_normal_equations test_rollout)
  register_cuda_test(${stem}/3 ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:cuda_${stem}>)
  set_property(TEST cuda/${stem}/3 PROPERTY RESOURCE_LOCK mpirun)
endforeach()
foreach(stem test_nvrtc test_rollout_runs test_runs)
  register_cuda_test(${stem} ${PDEML_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.py)
endforeach()
