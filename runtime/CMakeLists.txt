file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(nereid_rt STATIC ${sources})

# The archive holds Zstandard's decoder, with one symbol under a name of ours. So a program needs no
# other library, however it links, and may have a Zstandard of its own.
find_library(NEREID_ZSTD_ARCHIVE libzstd.a DOC "Without it the runtime opens libzstd.so.1")
if(NEREID_ZSTD_ARCHIVE)
  set(decoder ${CMAKE_CURRENT_BINARY_DIR}/ZstdDecoder.o)
  add_custom_command(
    OUTPUT ${decoder}
    COMMAND ${CMAKE_LINKER} -r -u ZSTD_decompress ${NEREID_ZSTD_ARCHIVE} -o ${decoder}.whole
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol ZSTD_decompress ${decoder}.whole
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym ZSTD_decompress=nereidDecompress ${decoder}.whole ${decoder}
    DEPENDS ${NEREID_ZSTD_ARCHIVE}
    COMMENT "Extracting Zstandard's decoder"
    VERBATIM)
  target_sources(nereid_rt PRIVATE ${decoder})
else()
  target_compile_definitions(nereid_rt PRIVATE NEREID_OPENS_ZSTD)
endif()

target_include_directories(nereid_rt PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(nereid_rt PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(nereid_rt PUBLIC cxx_std_20)
set_target_properties(nereid_rt PROPERTIES EXPORT_NAME runtime)
add_library(Nereid::runtime ALIAS nereid_rt)
