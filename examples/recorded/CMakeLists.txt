cmake_minimum_required(VERSION 3.25)
project(NereidRecorded LANGUAGES CXX)

find_package(Nereid REQUIRED)

# docs/recording.md shows how model.json is recorded.
nereid_add_kernels(model FROM model.json TARGETS sm_90a gfx942 WITH_IR)

add_library(feed-forward STATIC FeedForward.cpp)
target_link_libraries(feed-forward PUBLIC model)

add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE feed-forward)

add_executable(simulate simulate.cpp)
target_link_libraries(simulate PRIVATE feed-forward Nereid::jit)
