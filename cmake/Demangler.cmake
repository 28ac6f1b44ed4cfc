# Gives GPUWHY_DEMANGLER: the object that holds libstdc++'s demangler. Only the static library shows the entry point
# that can be stopped (see src/base/demangle.cpp), and the rest of that library must not come with it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a
  OUTPUT_VARIABLE static_library OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_AR} xo ${static_library} cp-demangle.o WORKING_DIRECTORY ${PROJECT_BINARY_DIR} ERROR_QUIET)
set(GPUWHY_DEMANGLER ${PROJECT_BINARY_DIR}/cp-demangle.o)
if(NOT EXISTS ${GPUWHY_DEMANGLER})
  gpuwhy_missing("GCC's libstdc++.a" g++)
endif()
