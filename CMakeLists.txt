cmake_minimum_required(VERSION 3.25)

# Clang comes with the LLVM packages that Nereid needs, and builds it faster than GCC does. Under
# pip, CXX is always set: to the compiler that built Python.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CXX_COMPILER AND
   (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(NEREID_CLANG clang++-22)
  if(NEREID_CLANG)
    set(CMAKE_CXX_COMPILER ${NEREID_CLANG})
  endif()
endif()

project(Nereid VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A compiler and runtime for Triton-language GPU kernels")

include(CMakeDependentOption)
option(NEREID_BUILD_COMPILER "Build more than the runtime, which needs LLVM" ON)
cmake_dependent_option(NEREID_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL}
                       NEREID_BUILD_COMPILER OFF)
option(NEREID_INSTALL "Define the install rules and packages" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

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

find_package(Threads REQUIRED)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -Wno-sign-compare -ffunction-sections -fdata-sections)
# GCC 12 sees overlaps and overflows in every sum of strings.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 20)
  add_compile_options(--warning-suppression-mappings=${PROJECT_SOURCE_DIR}/cmake/ignored-warnings.txt)
endif()
include(cmake/NereidKernels.cmake)

if(NEREID_BUILD_COMPILER)
  include(cmake/Toolchain.cmake)
  include(cmake/Components.cmake)
endif()

add_subdirectory(runtime)
if(NEREID_BUILD_COMPILER)
  add_subdirectory(dialects)
  add_subdirectory(compiler)
  add_executable(Nereid::nereid ALIAS nereid)
endif()

if(NEREID_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

if(NEREID_INSTALL)
  include(cmake/Install.cmake)
endif()
