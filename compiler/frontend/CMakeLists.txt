nereid_component(frontend LINKS nereid_dialects)

file(GLOB prelude CONFIGURE_DEPENDS prelude/*.tri)
set(embedded ${PROJECT_BINARY_DIR}/generated/compiler/frontend/Prelude.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/prelude/Embed.cmake
  DEPENDS ${prelude} prelude/Embed.cmake VERBATIM)
target_sources(nereid_frontend PRIVATE ${embedded})
