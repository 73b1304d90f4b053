# Copies of some test programs under a sanitizer, which `./dev sanitize` builds and runs. Only the
# runtime, the JIT and the tests themselves are compiled again: the rest shares no state between
# threads, and would take as long as the whole build.

add_custom_target(sanitized_tests)

# Makes `name` from the sources and flags of `original`, with `sanitizer` on.
function(nereid_instrument name original sanitizer)
  get_target_property(folder ${original} SOURCE_DIR)
  get_target_property(sources ${original} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  target_sources(${name} PRIVATE ${sources})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${original},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name} PRIVATE NEREID_SANITIZE
                             $<TARGET_PROPERTY:${original},COMPILE_DEFINITIONS>)
  target_compile_options(${name} PRIVATE -O0 -gline-tables-only -fsanitize=${sanitizer}
                         -fno-sanitize-recover=all)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(${name} ${original})
endfunction()

# nereid_sanitized_test(TEST SANITIZER library...) registers TEST_SANITIZER for `ctest -C sanitize`.
function(nereid_sanitized_test test sanitizer)
  string(REGEX REPLACE ",.*" "" suffix ${sanitizer})
  set(name ${test}_${suffix})
  add_executable(${name}_tests EXCLUDE_FROM_ALL)
  nereid_instrument(${name}_tests ${test}_tests ${sanitizer})
  foreach(library ${ARGN})
    if(NOT TARGET ${library}_${suffix})
      add_library(${library}_${suffix} OBJECT EXCLUDE_FROM_ALL)
      nereid_instrument(${library}_${suffix} ${library} ${sanitizer})
    endif()
    # Objects come before the archives, so the linker takes nothing from the plain copy.
    target_link_libraries(${name}_tests PRIVATE ${library}_${suffix})
  endforeach()
  get_target_property(links ${test}_tests LINK_LIBRARIES)
  target_link_libraries(${name}_tests PRIVATE ${links})
  target_link_options(${name}_tests PRIVATE -fsanitize=${sanitizer})
  add_dependencies(sanitized_tests ${name}_tests)
  add_test(NAME ${name} CONFIGURATIONS sanitize COMMAND ${name}_tests)
  get_target_property(environment ${test}_tests NEREID_TEST_ENVIRONMENT)
  if(environment)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS sanitize)
endfunction()

nereid_sanitized_test(runtime address,undefined nereid_rt)
nereid_sanitized_test(driver address,undefined nereid_rt)
nereid_sanitized_test(driver thread nereid_rt)
nereid_sanitized_test(jit thread nereid_rt nereid_jit)
