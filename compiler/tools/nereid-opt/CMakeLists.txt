add_executable(nereid-opt Main.cpp)
target_link_libraries(nereid-opt PRIVATE nereid_pipeline)
