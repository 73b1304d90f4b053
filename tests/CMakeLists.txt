find_package(GTest REQUIRED)
nereid_add_subdirectories()
include(Sanitizers.cmake)
