# Adds the GPU back end to the layer pdeml_cuda. NVRTC compiles the kernels at run time, so the build needs only the CUDA
# toolkit's headers: it runs no nvcc and links no CUDA library.
if(PDEML_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT PDEML_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Building without CUDA")
  target_sources(pdeml_cuda PRIVATE cuda/stub.c)
  return()
endif()
set(PDEML_HAS_CUDA ON)

file(GLOB HOST_SOURCES CONFIGURE_DEPENDS cuda/*.c)
list(FILTER HOST_SOURCES EXCLUDE REGEX "stub\\.c$")
target_sources(pdeml_cuda PRIVATE ${HOST_SOURCES})

# Every header that a kernel may include becomes an entry of a table in the program.
file(GLOB KERNEL_HEADERS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cuda/kernels/*.h)
list(APPEND KERNEL_HEADERS
     base/host_device.h
     control/box_muller.h
     control/gaussian_noise.h
     control/path_loss.h
     expr/lookup_table.h
     control/step_control.h
     expr/scheduled_op.h
     network/activation.h
     network/exponential.h
     network/input_gradient_math.h
     network/layer.h
     network/philox.h
     network/random.h
     network/random_math.h
     network/sampled_box.h)
list(TRANSFORM KERNEL_HEADERS REPLACE "(.+)" "{\"\\1\", (const unsigned char[]){\n#embed <\\1>\n, 0}},\n")
list(JOIN KERNEL_HEADERS "" HEADER_TABLE)
file(CONFIGURE OUTPUT generated/kernel_headers.inc CONTENT "${HEADER_TABLE}")

file(GLOB RUNTIME_SOURCES CONFIGURE_DEPENDS cuda/runtime/*.c)
target_sources(pdeml_cuda PRIVATE ${RUNTIME_SOURCES})
set_source_files_properties(${RUNTIME_SOURCES} PROPERTIES
  COMPILE_DEFINITIONS "PDEML_CUDA_MAJOR=\"${CUDAToolkit_VERSION_MAJOR}\";PDEML_CUDA_MINOR=\"${CUDAToolkit_VERSION_MINOR}\"")
set_source_files_properties(cuda/runtime/modules.c PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated
                            COMPILE_OPTIONS "--embed-dir=${PROJECT_SOURCE_DIR};--embed-dir=${PROJECT_SOURCE_DIR}/src")
target_include_directories(pdeml_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
# DT_RUNPATH, unlike DT_RPATH, is searched after LD_LIBRARY_PATH.
target_link_libraries(pdeml_settings INTERFACE ${CMAKE_DL_LIBS} -Wl,--enable-new-dtags,-rpath,${CUDAToolkit_LIBRARY_DIR})
