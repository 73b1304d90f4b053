# find_package(Nereid) gives:
#   Nereid::runtime       devices and bundles; a static library with no LLVM in it
#   Nereid::jit           the compiler and the runtime, as one shared library
#   Nereid::nereid        the command
#   nereid_add_kernels()  compiles kernels ahead of time
# An installation of the runtime alone has neither Nereid::jit nor Nereid::nereid.

# A C program needs the C++ linker for the runtime.
enable_language(CXX)
include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/NereidTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/NereidKernels.cmake)
