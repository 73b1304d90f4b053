nereid_component(jit LINKS nereid_pipeline nereid_frontend nereid_simulator)
target_link_libraries(nereid_jit PRIVATE nereid_attention)
target_include_directories(nereid_jit PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/compiler/jit/Version.h
     CONTENT "#define NEREID_VERSION \"@PROJECT_VERSION@\"\n")
# The disk cache is keyed on the build id of the binary that holds the compiler.
target_link_options(nereid_jit INTERFACE LINKER:--build-id=fast)

# libnereid.so: the compiler and the runtime, with LLVM and MLIR inside and hidden.
add_library(nereid_shared SHARED ${PROJECT_SOURCE_DIR}/compiler/library/Statics.cpp)
add_library(Nereid::jit ALIAS nereid_shared)
set_target_properties(
  nereid_shared
  PROPERTIES OUTPUT_NAME nereid
             EXPORT_NAME jit
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(nereid_shared PRIVATE nereid_jit)
target_link_options(
  nereid_shared PRIVATE
  "LINKER:--whole-archive,$<TARGET_FILE:nereid_jit>,$<TARGET_FILE:nereid_rt>,--no-whole-archive"
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--wrap=__cxa_atexit,--wrap=__cxa_guard_acquire
  LINKER:--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort
  LINKER:--no-undefined
  LINKER:-z,nodelete)
target_compile_features(nereid_shared INTERFACE cxx_std_20)
target_include_directories(
  nereid_shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                          $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
