# Runs mlir-tblgen on `source`; the remaining arguments are pairs of an output and its generator.
function(nereid_tablegen dialect source)
  file(GLOB definitions CONFIGURE_DEPENDS tile/*.td ${dialect}/*.td)
  set(folder ${PROJECT_BINARY_DIR}/generated/dialects/${dialect})
  file(MAKE_DIRECTORY ${folder})
  while(ARGN)
    list(POP_FRONT ARGN output generator)
    add_custom_command(
      OUTPUT ${folder}/${output}
      COMMAND ${NEREID_TABLEGEN} -gen-${generator} -dialect=${dialect} -typedefs-dialect=${dialect}
              -attrdefs-dialect=${dialect} "-op-include-regex=^${dialect}[.]" --write-if-changed
              -I ${NEREID_LLVM_ROOT}/include -I ${PROJECT_SOURCE_DIR}
              ${CMAKE_CURRENT_SOURCE_DIR}/${dialect}/${source} -o ${folder}/${output}
      DEPENDS ${definitions} VERBATIM)
    list(APPEND generated ${folder}/${output})
  endwhile()
  set(generated ${generated} PARENT_SCOPE)
endfunction()

set(common Dialect.h.inc dialect-decls Dialect.cpp.inc dialect-defs Types.h.inc typedef-decls
    Types.cpp.inc typedef-defs Ops.h.inc op-decls Ops.cpp.inc op-defs)
nereid_tablegen(tile TileOps.td ${common} Enums.h.inc enum-decls Enums.cpp.inc enum-defs)
nereid_tablegen(wave WaveOps.td ${common} Attrs.h.inc attrdef-decls Attrs.cpp.inc attrdef-defs)
add_custom_target(nereid_generated DEPENDS ${generated})

nereid_component(dialects)
add_dependencies(nereid_dialects nereid_generated)
