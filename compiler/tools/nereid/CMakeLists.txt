# A client of libnereid.so's public API. It holds no LLVM.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nereid ${sources} ${PROJECT_SOURCE_DIR}/compiler/jit/Files.cpp
                      ${PROJECT_SOURCE_DIR}/runtime/FloatFormat.cpp)
target_include_directories(nereid PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(nereid PRIVATE nereid_shared)
set_target_properties(nereid PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH
                                                                    "$ORIGIN/../lib;$ORIGIN")
