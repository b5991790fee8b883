# Usage: cmake -DROOT=PATH -DLAYER=DIRECTORY -DALLOWED=DIRECTORY;... [-DNO_MPI=ON] -P check_includes.cmake
# Fails if a file under ROOT/LAYER includes a header from a directory of src/ or cuda/ that is not in ALLOWED, or with
# NO_MPI a header of MPI, PETSc or HDF5. Unlike the compiler, it also sees unused headers and inactive #if branches.
cmake_minimum_required(VERSION 4.4)

# Sets `result` to the path of `header` relative to ROOT, or to "" for a header from outside the project.
function(resolve_header header including_file result)
  cmake_path(GET including_file PARENT_PATH own_directory)
  set(${result} "")
  foreach(directory ${own_directory} include src .)
    if(EXISTS ${ROOT}/${directory}/${header})
      cmake_path(SET ${result} NORMALIZE ${directory}/${header})
      break()
    endif()
  endforeach()
  return(PROPAGATE ${result})
endfunction()

list(JOIN ALLOWED "|" allowed_pattern)
set(include_pattern "^[ \t]*#[ \t]*include[ \t]*[\"<]([^\">]+)")
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/${LAYER}/*.c ${ROOT}/${LAYER}/*.h)
foreach(file ${files})
  file(STRINGS ${ROOT}/${file} lines REGEX "${include_pattern}" ENCODING UTF-8)
  foreach(line IN LISTS lines)
    string(REGEX MATCH "${include_pattern}" directive "${line}")
    set(header ${CMAKE_MATCH_1})
    resolve_header(${header} ${file} path)
    if(path AND NOT path MATCHES "^(include|${allowed_pattern})/")
      message(SEND_ERROR " ${file} includes ${path}, but the layer ${LAYER} does not depend on its directory.")
    elseif(NO_MPI AND header MATCHES "^(petsc|mpi[.-]|hdf5|H5|pdeml\\.h)")
      message(SEND_ERROR " ${file} includes ${header}, but the layer ${LAYER} must not use MPI, PETSc or HDF5.")
    endif()
  endforeach()
endforeach()
