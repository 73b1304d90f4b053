# Helpers that declare the parts of the compiler and their tests.

# A source file that parses the MLIR headers itself takes four times as long to compile.
add_library(nereid_headers OBJECT ${CMAKE_CURRENT_LIST_DIR}/Empty.cpp)
target_link_libraries(nereid_headers PRIVATE nereid_llvm)
target_precompile_headers(
  nereid_headers PRIVATE
  <functional> <map> <memory> <mutex> <set> <span> <variant>
  <llvm/ADT/TypeSwitch.h> <llvm/IR/IRBuilder.h> <llvm/IR/InlineAsm.h> <llvm/IR/Module.h>
  <llvm/Support/FormatVariadic.h> <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/DialectImplementation.h> <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/IR/TypeUtilities.h> <mlir/Pass/Pass.h>)

# nereid_component(NAME [LINKS target...]) makes the static library nereid_NAME from every .cpp
# file in and below the current folder.
function(nereid_component name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(nereid_${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/cmake/Empty.cpp)
  target_include_directories(nereid_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(nereid_${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(nereid_${name} PUBLIC ${ARG_LINKS} nereid_rt nereid_llvm)
  target_precompile_headers(nereid_${name} REUSE_FROM nereid_headers)
endfunction()

# nereid_unit_test(NAME [LINKS target...]) makes a GoogleTest program from the current folder.
function(nereid_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name}_tests PRIVATE NEREID_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE ${ARG_LINKS} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

# Adds each folder directly below the current one that has a CMakeLists.txt.
function(nereid_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
