find_program(NEREID_LIT lit HINTS ${NEREID_LLVM_ROOT}/bin REQUIRED)
add_test(NAME lit
         COMMAND ${NEREID_LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR}
                 -Dtools=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:${NEREID_LLVM_ROOT}/bin
                 -Doutput=${CMAKE_CURRENT_BINARY_DIR})
