nereid_component(simulator)

# Only decode/ sees LLVM. The rest is what tests spend their time in, so every build optimises it.
file(GLOB hot CONFIGURE_DEPENDS machine/*.cpp lower/*.cpp nvidia/*.cpp amd/*.cpp)
set_source_files_properties(
  ${hot} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
                    "-O2;-ffp-contract=off;-fno-math-errno")
