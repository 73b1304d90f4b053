# What `cmake --install`, CPack and a wheel hold.

include(CMakePackageConfigHelpers)

if(SKBUILD)
  # A wheel is the Python package alone, with the library and the command inside it.
  install(TARGETS nereid_python_native nereid_shared nereid DESTINATION nereid)
  return()
endif()

set(package_folder lib/cmake/Nereid)
set(exported nereid_rt)
install(DIRECTORY runtime/include/ DESTINATION include)
if(NEREID_BUILD_COMPILER)
  list(APPEND exported nereid_shared nereid)
  install(DIRECTORY compiler/jit/include/ DESTINATION include)
endif()
install(TARGETS ${exported} EXPORT NereidTargets RUNTIME DESTINATION bin LIBRARY DESTINATION lib
        ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT NereidTargets NAMESPACE Nereid:: DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/NereidConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES cmake/NereidConfig.cmake cmake/NereidKernels.cmake
              ${PROJECT_BINARY_DIR}/NereidConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY docs/ DESTINATION share/doc/nereid)

if(TARGET nereid_python_native)
  set(python_folder lib/python3/dist-packages)
  set_property(TARGET nereid_python_native APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../..")
  install(TARGETS nereid_python_native DESTINATION ${python_folder}/nereid)
  install(PROGRAMS compiler/python/nereid-python DESTINATION bin)
  install(DIRECTORY compiler/python/nereid DESTINATION ${python_folder} PATTERN __pycache__ EXCLUDE)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME nereid)
set(CPACK_PACKAGE_VENDOR "The Nereid project")
set(CPACK_PACKAGE_CONTACT "The Nereid project")
set(CPACK_PACKAGE_FILE_NAME nereid-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION ${PROJECT_DESCRIPTION})
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
