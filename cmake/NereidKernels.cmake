# nereid_add_kernels(NAME TARGETS target...
#                    [INCLUDE_DIRECTORIES folder...] [DEFINITIONS NAME=VALUE...] [TUNING file]
#                    [TRITON_VERSION version] [PTX_ONLY]
#                    KERNEL file function [SIGNATURE text] [TARGETS target...]
#                           [NUM_WARPS n] [NUM_STAGES n] [MAX_REGISTERS n]
#                    [KERNEL ...]...)
#
# Makes the static library NAME, which embeds the kernels and declares their launchers in NAME.h.
# Each kernel and target is a build step of its own. NEREID_EXECUTABLE, if it is set, is the
# compiler to use. See docs/aot.md.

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
  list(FILTER missing INCLUDE REGEX "^(TUNING|TRITON_VERSION|NUM_WARPS|NUM_STAGES|MAX_REGISTERS)$")
  if(missing)
    message(FATAL_ERROR "nereid_add_kernels: ${missing} needs a value")
  endif()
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
  set(words compile ${source} --emit bundle -n ${function} ${flags})
  foreach(option SIGNATURE NUM_WARPS NUM_STAGES MAX_REGISTERS)
    string(TOLOWER ${option} flag)
    string(REPLACE _ - flag ${flag})
    if(DEFINED KERNEL_${option})
      list(APPEND words --${flag} "${KERNEL_${option}}")
    endif()
  endforeach()

  foreach(target ${KERNEL_TARGETS})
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
      COMMENT "Compiling kernel ${function} for ${target}"
      VERBATIM)
    list(APPEND parts ${part})
  endforeach()
  set(parts ${parts} PARENT_SCOPE)
endfunction()

function(nereid_add_kernels name)
  list(FIND ARGN KERNEL first)
  if(first EQUAL -1)
    message(FATAL_ERROR "nereid_add_kernels: ${name} has no KERNEL")
  endif()
  list(SUBLIST ARGN 0 ${first} common)
  list(SUBLIST ARGN ${first} -1 entries)
  cmake_parse_arguments(ARG PTX_ONLY "TUNING;TRITON_VERSION"
                        "TARGETS;INCLUDE_DIRECTORIES;DEFINITIONS" ${common})
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nereid_add_kernels: unexpected ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  _nereid_check_keywords("${common}" TUNING TRITON_VERSION)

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
  foreach(directory ${ARG_INCLUDE_DIRECTORIES})
    get_filename_component(directory "${directory}" ABSOLUTE)
    list(APPEND flags -I ${directory})
  endforeach()
  foreach(definition ${ARG_DEFINITIONS})
    list(APPEND flags -D ${definition})
  endforeach()
  if(DEFINED ARG_TRITON_VERSION)
    list(APPEND flags --triton-version ${ARG_TRITON_VERSION})
  endif()
  if(ARG_TUNING)
    get_filename_component(tuning "${ARG_TUNING}" ABSOLUTE)
    list(APPEND flags --tuning ${tuning})
    list(APPEND inputs ${tuning})
  endif()
  if(ARG_PTX_ONLY)
    list(APPEND flags --ptx-only)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.nereid)
  file(MAKE_DIRECTORY ${folder}/parts)
  set(parts "")
  set(entry "")
  list(POP_FRONT entries)
  foreach(word IN LISTS entries ITEMS KERNEL)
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
