# nereid_add_kernels(NAME TARGETS target...
#                    [INCLUDE_DIRECTORIES folder...] [DEFINITIONS NAME=VALUE...] [TUNING file]
#                    [TRITON_VERSION version] [PTX_ONLY] [WITH_IR]
#                    [FROM record]
#                    [KERNEL file function [SIGNATURE text] [TARGETS target...]
#                            [NUM_WARPS n] [NUM_STAGES n] [MAX_REGISTERS n]]...)
#
# Makes the static library NAME, which embeds the kernels and declares their launchers in NAME.h.
# Each kernel or record is a build step of its own for each target. NEREID_EXECUTABLE, if it is set,
# is the compiler to use. See docs/aot.md.

# A function keeps the policies that are in force where it is defined.
cmake_policy(PUSH)
cmake_policy(VERSION 3.25)

# cmake_parse_arguments would keep only the last value of a keyword, or pass over one with none.
function(_nereid_check_keywords words)
  foreach(keyword ${ARGN})
    set(uses ${words})
    list(FILTER uses INCLUDE REGEX "^${keyword}$")
    list(LENGTH uses count)
    if(count GREATER 1)
      message(FATAL_ERROR "nereid_add_kernels: ${keyword} is given twice")
    endif()
  endforeach()
  set(missing ${ARG_KEYWORDS_MISSING_VALUES} ${KERNEL_KEYWORDS_MISSING_VALUES})
  list(FILTER missing INCLUDE REGEX "^(FROM|TUNING|TRITON_VERSION|NUM_WARPS|NUM_STAGES|MAX_REGISTERS)$")
  if(missing)
    message(FATAL_ERROR "nereid_add_kernels: ${missing} needs a value")
  endif()
endfunction()

# Adds a step that runs `words` for each of `targets`, and appends their outputs to `parts`.
function(_nereid_add_steps what source targets)
  foreach(target ${targets})
    # The name follows the command, so that adding or moving an entry rebuilds no other.
    string(SHA1 hash "${words};${target}")
    string(SUBSTRING ${hash} 0 12 hash)
    set(part ${folder}/parts/${hash}.bundle)
    if(part IN_LIST parts)
      continue()
    endif()
    # A depfile cannot spell every folder in its target.
    file(RELATIVE_PATH output ${CMAKE_CURRENT_BINARY_DIR} ${part})
    # Without the user's cache and the choices tuned into it, a build depends only on its inputs.
    add_custom_command(
      OUTPUT ${part}
      COMMAND ${CMAKE_COMMAND} -E env --unset=NEREID_TUNING_FILE NEREID_CACHE_DIR= ${compiler}
              ${words} --target ${target} -o ${output} --depfile ${part}.d
      DEPENDS ${source} ${inputs}
      DEPFILE ${part}.d
      COMMENT "Compiling ${what} for ${target}"
      VERBATIM)
    list(APPEND parts ${part})
  endforeach()
  set(parts ${parts} PARENT_SCOPE)
endfunction()

# Adds the steps for the words after one KERNEL, and appends their outputs to `parts`.
function(_nereid_compile_kernel source function)
  cmake_parse_arguments(KERNEL "" "SIGNATURE;NUM_WARPS;NUM_STAGES;MAX_REGISTERS" TARGETS ${ARGN})
  if(DEFINED KERNEL_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nereid_add_kernels: unexpected ${KERNEL_UNPARSED_ARGUMENTS}")
  endif()
  _nereid_check_keywords("${ARGN}" SIGNATURE NUM_WARPS NUM_STAGES MAX_REGISTERS)
  if(NOT KERNEL_TARGETS)
    set(KERNEL_TARGETS ${ARG_TARGETS})
  endif()
  if(NOT KERNEL_TARGETS)
    message(FATAL_ERROR "nereid_add_kernels: ${function} has no TARGETS")
  endif()

  get_filename_component(source "${source}" ABSOLUTE)
  set(words compile ${source} --emit bundle -n ${function} ${flags} ${source_flags})
  foreach(option SIGNATURE NUM_WARPS NUM_STAGES MAX_REGISTERS)
    string(TOLOWER ${option} flag)
    string(REPLACE _ - flag ${flag})
    if(DEFINED KERNEL_${option})
      list(APPEND words --${flag} "${KERNEL_${option}}")
    endif()
  endforeach()

  _nereid_add_steps("kernel ${function}" ${source} "${KERNEL_TARGETS}")
  set(parts ${parts} PARENT_SCOPE)
endfunction()

function(nereid_add_kernels name)
  list(FIND ARGN KERNEL first)
  list(SUBLIST ARGN 0 ${first} common)
  set(entries "")
  if(NOT first EQUAL -1)
    list(SUBLIST ARGN ${first} -1 entries)
    list(POP_FRONT entries)
    list(APPEND entries KERNEL)
  endif()
  cmake_parse_arguments(ARG "PTX_ONLY;WITH_IR" "FROM;TUNING;TRITON_VERSION"
                        "TARGETS;INCLUDE_DIRECTORIES;DEFINITIONS" ${common})
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nereid_add_kernels: unexpected ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  _nereid_check_keywords("${common}" FROM TUNING TRITON_VERSION)
  if(NOT DEFINED ARG_FROM AND first EQUAL -1)
    message(FATAL_ERROR "nereid_add_kernels: ${name} has no KERNEL and no FROM")
  elseif(DEFINED ARG_FROM AND NOT ARG_TARGETS)
    message(FATAL_ERROR "nereid_add_kernels: FROM has no TARGETS")
  elseif(first EQUAL -1 AND (DEFINED ARG_TUNING OR DEFINED ARG_TRITON_VERSION))
    message(FATAL_ERROR "nereid_add_kernels: TUNING and TRITON_VERSION hold only for a KERNEL")
  endif()

  if(NEREID_EXECUTABLE)
    set(compiler ${NEREID_EXECUTABLE})
    set(inputs ${compiler})
  elseif(TARGET Nereid::nereid)
    set(compiler $<TARGET_FILE:Nereid::nereid>)
    set(inputs ${compiler} $<TARGET_FILE:Nereid::jit>)
  else()
    message(FATAL_ERROR "nereid_add_kernels: this Nereid has no compiler; set NEREID_EXECUTABLE")
  endif()

  set(flags "")
  set(source_flags "")
  foreach(directory ${ARG_INCLUDE_DIRECTORIES})
    get_filename_component(directory "${directory}" ABSOLUTE)
    list(APPEND flags -I ${directory})
  endforeach()
  foreach(definition ${ARG_DEFINITIONS})
    list(APPEND flags -D ${definition})
  endforeach()
  if(DEFINED ARG_TRITON_VERSION)
    list(APPEND source_flags --triton-version ${ARG_TRITON_VERSION})
  endif()
  if(ARG_TUNING)
    get_filename_component(tuning "${ARG_TUNING}" ABSOLUTE)
    list(APPEND source_flags --tuning ${tuning})
    list(APPEND inputs ${tuning})
  endif()
  if(ARG_PTX_ONLY)
    list(APPEND flags --ptx-only)
  endif()
  if(ARG_WITH_IR)
    list(APPEND flags --with-ir)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.nereid)
  file(MAKE_DIRECTORY ${folder}/parts)
  set(parts "")
  set(entry "")
  if(DEFINED ARG_FROM)
    get_filename_component(record "${ARG_FROM}" ABSOLUTE)
    get_filename_component(shown "${record}" NAME)
    set(words compile --from ${record} --emit bundle ${flags})
    _nereid_add_steps("the kernels of ${shown}" ${record} "${ARG_TARGETS}")
  endif()
  foreach(word IN LISTS entries)
    if(word STREQUAL "KERNEL")
      _nereid_compile_kernel(${entry})
      set(entry "")
    else()
      list(APPEND entry "${word}")
    endif()
  endforeach()

  set(stem ${folder}/${name})
  add_custom_command(
    OUTPUT ${stem}.bundle ${stem}.h ${stem}.cpp
    COMMAND ${compiler} bundle ${parts} -o ${stem}.bundle --header ${stem}.h --source ${stem}.cpp
    DEPENDS ${parts} ${inputs}
    COMMENT "Bundling ${name}"
    VERBATIM)
  add_library(${name} STATIC ${stem}.cpp ${stem}.h)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON NEREID_BUNDLE ${stem}.bundle)
  target_include_directories(${name} SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${name} PUBLIC Nereid::runtime)
endfunction()

cmake_policy(POP)
