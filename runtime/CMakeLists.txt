file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(nereid_rt STATIC ${sources})
target_include_directories(nereid_rt PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(nereid_rt PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
