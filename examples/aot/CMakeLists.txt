cmake_minimum_required(VERSION 3.25)
project(NereidAot LANGUAGES C CXX)

if(NOT TARGET Nereid::runtime)
  find_package(Nereid REQUIRED)
endif()

nereid_add_kernels(
  layer TARGETS sm_80 sm_90a gfx942 gfx1201
  KERNEL kernels.py scale SIGNATURE "*fp32, i32, fp32, 1024"
  KERNEL kernels.py scale SIGNATURE "*fp32:16, i32:16, fp32, 1024"
  KERNEL kernels.py linear NUM_WARPS 4
         SIGNATURE "*fp16:16, *fp16:16, *fp32:16, i32, i32:16, i32:16, 64, 64, 32")

add_executable(aot-example main.cpp)
target_link_libraries(aot-example PRIVATE layer)

add_library(aot-from-c SHARED scale.c)
target_link_libraries(aot-from-c PRIVATE layer)
