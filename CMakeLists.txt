cmake_minimum_required(VERSION 3.25)
project(Nereid VERSION 0.1.0 LANGUAGES C CXX)

option(NEREID_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Toolchain.cmake)
include(cmake/Components.cmake)

add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(compiler)

if(NEREID_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
