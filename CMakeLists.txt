cmake_minimum_required(VERSION 4.4)
project(pdeml VERSION 0.2.0 DESCRIPTION "Solves partial differential equations by optimisation" LANGUAGES C)

option(PDEML_NATIVE "Tune for this machine's processor; turn off to run on others" ON)
option(PDEML_PACKAGE "Build for a .deb: for any processor, with faster copies for newer ones" OFF)
option(PDEML_CUDA "Build the CUDA back end if the toolkit's headers are found" ON)
option(PDEML_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_C_COMPILER_ID STREQUAL GNU OR CMAKE_C_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "pdeml needs GCC 16 or later, but ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_ID} "
                      "${CMAKE_C_COMPILER_VERSION}. Set CC to a newer compiler, and delete the build directory.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug or RelWithDebInfo" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O3 -g1")

if(DEFINED ENV{PETSC_DIR})
  set(ENV{PKG_CONFIG_PATH} "$ENV{PETSC_DIR}/$ENV{PETSC_ARCH}/lib/pkgconfig:$ENV{PKG_CONFIG_PATH}")
endif()
find_package(PkgConfig REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
pkg_search_module(PETSC REQUIRED IMPORTED_TARGET PETSc>=3.18 petsc>=3.18)
pkg_check_modules(SUPPORT REQUIRED IMPORTED_TARGET glib-2.0 jansson)
find_path(CSV_INCLUDE_DIR csv.h HINTS ENV CPATH REQUIRED)
find_library(CSV_LIBRARY csv HINTS ENV LIBRARY_PATH REQUIRED)

set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C)
# CMake's own HDF5_IS_PARALLEL misses that of HDF5 2.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${HDF5_INCLUDE_DIRS})
check_symbol_exists(H5_HAVE_PARALLEL H5pubconf.h HDF5_HAS_MPI)
if(NOT HDF5_HAS_MPI)
  unset(HDF5_HAS_MPI CACHE)
  message(FATAL_ERROR "The HDF5 in ${HDF5_INCLUDE_DIRS} was built without MPI. Set HDF5_ROOT to a parallel one.")
endif()

# pdeml calls BLAS and LAPACK itself. A site's own PETSc names the ones it was built with. A distribution's links
# whichever the system has selected, so OpenBLAS is linked ahead of it.
if(DEFINED ENV{PETSC_DIR})
  set(LINEAR_ALGEBRA ${PETSC_STATIC_LDFLAGS})
  list(FILTER LINEAR_ALGEBRA INCLUDE REGEX "^-L|^-Wl|blas|lapack|mkl|blis|flame|-lsci|armpl|fortran")
else()
  pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
  set(LINEAR_ALGEBRA PkgConfig::OPENBLAS)
endif()

# A site's own PETSc has ScaLAPACK wherever it has MUMPS.
find_library(SCALAPACK_LIBRARY NAMES scalapack scalapack-openmpi scalapack-mpich
             HINTS ${PETSC_LIBRARY_DIRS} ENV LIBRARY_PATH REQUIRED)

# The flags and external libraries of all layers.
add_library(pdeml_settings INTERFACE)
target_include_directories(pdeml_settings INTERFACE include src .)
target_include_directories(pdeml_settings SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS} ${CSV_INCLUDE_DIR})
target_compile_definitions(pdeml_settings INTERFACE PDEML_VERSION="${PROJECT_VERSION}")
# Never -ffast-math: the solver relies on seeing NaN.
target_compile_options(pdeml_settings INTERFACE -Wall -Wextra -fno-math-errno -ffp-contract=fast
                       $<$<AND:$<BOOL:${PDEML_NATIVE}>,$<NOT:$<BOOL:${PDEML_PACKAGE}>>>:-march=native>
                       $<$<BOOL:${PDEML_WERROR}>:-Werror>)
target_link_libraries(pdeml_settings INTERFACE ${LINEAR_ALGEBRA} PkgConfig::PETSC ${HDF5_C_LIBRARIES} MPI::MPI_C
                      PkgConfig::SUPPORT ${CSV_LIBRARY} ${SCALAPACK_LIBRARY} m)

# The layers, which docs/architecture.md describes. Each may include what it depends on, directly or not.
include(cmake/layers.cmake)
add_layer(src/base NO_MPI)
add_layer(src/expr NO_MPI DEPENDS src/base)
add_layer(src/geometry NO_MPI DEPENDS src/expr)
add_layer(src/problem NO_MPI DEPENDS src/geometry)
add_layer(src/language NO_MPI DEPENDS src/problem)
add_layer(src/bspline NO_MPI DEPENDS src/language)
add_layer(src/network NO_MPI DEPENDS src/bspline)
add_layer(src/control NO_MPI DEPENDS src/network)
add_layer(cuda NO_MPI DEPENDS src/control)
add_layer(src/parallel DEPENDS cuda)
add_layer(src/solvers DEPENDS src/parallel)
add_layer(src/io DEPENDS src/solvers)
add_layer(src/options DEPENDS src/io)
add_layer(src/model DEPENDS src/options)
add_layer(src/analysis DEPENDS src/model)
add_layer(src/output DEPENDS src/analysis)
add_layer(src/methods/common DEPENDS src/output)
set(METHOD_DIRECTORIES src/methods/spline src/methods/fem src/methods/pinn src/methods/hjb)
foreach(directory ${METHOD_DIRECTORIES})
  add_layer(${directory} DEPENDS src/methods/common)
endforeach()
add_layer(src/driver DEPENDS ${METHOD_DIRECTORIES})
check_layers_cover_sources()
include(cuda/build.cmake)

# The program and the tests link this. The installed library exports only what include/pdeml.h declares.
get_property(LAYER_OBJECTS GLOBAL PROPERTY PDEML_OBJECTS)
add_library(pdeml_library STATIC ${LAYER_OBJECTS})
target_link_libraries(pdeml_library PUBLIC pdeml_settings)

add_executable(pdeml src/main.c)
include(packaging/install.cmake)

enable_testing()
add_subdirectory(tests)
