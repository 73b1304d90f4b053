# A user's project, which finds an installed Nereid or fetches it from REPOSITORY.
cmake_minimum_required(VERSION 3.25)
project(Embedding LANGUAGES C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(nereid GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${REVISION})
  FetchContent_MakeAvailable(nereid)
else()
  find_package(Nereid 0.1 REQUIRED)
endif()

add_executable(embedding main.cpp)
target_link_libraries(embedding PRIVATE Nereid::jit)
