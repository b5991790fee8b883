# add_layer(DIRECTORY [NO_MPI] [DEPENDS DIRECTORY...])
#
# Creates the object library of one layer: pdeml_expr for src/expr, pdeml_methods_fem for src/methods/fem. Its files,
# with those of its subdirectories, may include project headers only from itself, from the DEPENDS directories, and from
# whatever those may include. With NO_MPI they may not include MPI, PETSc or HDF5. Any other include fails the build.
function(add_layer directory)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_MPI "" DEPENDS)
  get_layer_target(${directory} target)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${directory}/*.c ${directory}/*.h)

  set(allowed ${directory})
  foreach(dependency ${arg_DEPENDS})
    get_layer_target(${dependency} dependency_target)
    get_target_property(inherited ${dependency_target} PDEML_ALLOWED_DIRECTORIES)
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)

  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake)
  set(stamp ${PROJECT_BINARY_DIR}/${target}.checked)
  add_custom_command(OUTPUT ${stamp} DEPENDS ${files} ${script} COMMENT "Checking the includes of ${directory}" VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLAYER=${directory} "-DALLOWED=${allowed}"
                             -DNO_MPI=${arg_NO_MPI} -P ${script}
                     COMMAND ${CMAKE_COMMAND} -E touch ${stamp})

  add_library(${target} OBJECT ${stamp})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                        PDEML_ALLOWED_DIRECTORIES "${allowed}")
  target_link_libraries(${target} PRIVATE pdeml_settings)
  # cuda/build.cmake selects the sources of the back end.
  if(NOT directory STREQUAL cuda)
    target_sources(${target} PRIVATE ${files})
  endif()

  set_property(GLOBAL APPEND PROPERTY PDEML_OBJECTS $<TARGET_OBJECTS:${target}>)
  set_property(GLOBAL APPEND PROPERTY PDEML_SOURCES "$<FILTER:$<TARGET_PROPERTY:${target},SOURCES>,INCLUDE,\\.c$>")
  set_property(GLOBAL APPEND PROPERTY PDEML_LAYER_FILES ${files})
endfunction()

function(get_layer_target directory result)
  string(REGEX REPLACE "^src/" "" name ${directory})
  string(MAKE_C_IDENTIFIER pdeml_${name} ${result})
  return(PROPAGATE ${result})
endfunction()

# Fails if a file under src/, other than main.c, belongs to no layer.
function(check_layers_cover_sources)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS src/*.c src/*.h)
  get_property(layer_files GLOBAL PROPERTY PDEML_LAYER_FILES)
  list(REMOVE_ITEM files ${layer_files} ${PROJECT_SOURCE_DIR}/src/main.c)
  if(files)
    message(FATAL_ERROR "These files belong to no layer; call add_layer for their directory: ${files}")
  endif()
endfunction()
