# The shared library, the rules of `make install`, and the .deb.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed, under the prefix")
include(GNUInstallDirs)
file(RELATIVE_PATH LIBRARIES_FROM_PROGRAM /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
file(RELATIVE_PATH PREFIX_FROM_PKG_CONFIG /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)

# Installed binaries are linked with their final RUNPATH. Otherwise CMake reserves space for it with an empty entry,
# which the loader takes for the working directory.
set(RUNPATH_PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

function(add_shared_library name output_directory)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME pdeml VERSION ${PROJECT_VERSION} SOVERSION 0
                        LIBRARY_OUTPUT_DIRECTORY ${output_directory} C_VISIBILITY_PRESET hidden ${RUNPATH_PROPERTIES})
  target_link_libraries(${name} PRIVATE pdeml_settings)
  target_include_directories(${name} INTERFACE include ${MPI_C_INCLUDE_DIRS})
endfunction()

add_shared_library(pdeml_shared . ${LAYER_OBJECTS})
set_target_properties(pdeml PROPERTIES ${RUNPATH_PROPERTIES})
configure_file(packaging/pdeml.pc.in pdeml.pc @ONLY)

install(TARGETS pdeml pdeml_shared)
install(FILES include/pdeml.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/pdeml.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY inputs examples postproc jobscripts DESTINATION ${CMAKE_INSTALL_DATADIR}/pdeml
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
# The scripts look for the program in their parent directory, as in a checkout.
file(RELATIVE_PATH PROGRAM_FROM_SCRIPTS /${CMAKE_INSTALL_DATADIR}/pdeml /${CMAKE_INSTALL_BINDIR}/pdeml)
file(CREATE_LINK ${PROGRAM_FROM_SCRIPTS} ${PROJECT_BINARY_DIR}/packaging-link SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/packaging-link DESTINATION ${CMAKE_INSTALL_DATADIR}/pdeml RENAME pdeml)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md CHANGELOG.md TYPE DOC)

if(NOT PDEML_PACKAGE)
  target_link_libraries(pdeml PRIVATE pdeml_library)
  return()
endif()

# The package's program calls the shared library, of which the loader takes the best copy that the processor can run.
target_link_libraries(pdeml PRIVATE pdeml_shared)
set_target_properties(pdeml PROPERTIES INSTALL_RPATH $ORIGIN/${LIBRARIES_FROM_PROGRAM})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  get_property(LAYER_SOURCES GLOBAL PROPERTY PDEML_SOURCES)
  foreach(level x86-64-v3 x86-64-v4)
    add_shared_library(pdeml_${level} glibc-hwcaps/${level} ${LAYER_SOURCES})
    target_include_directories(pdeml_${level} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    target_compile_options(pdeml_${level} PRIVATE -march=${level})
    install(TARGETS pdeml_${level} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/glibc-hwcaps/${level} NAMELINK_SKIP)
  endforeach()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The pdeml developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
set(CPACK_PACKAGE_DESCRIPTION "Splines, neural networks and finite elements, on MPI and PETSc.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenmpi-dev, python3-h5py, python3-matplotlib, paraview")
include(CPack)
