cmake_minimum_required(VERSION 3.22)
project(gpuwhy VERSION 0.2.0 LANGUAGES CXX)

option(GPUWHY_TESTS "Build the tests and the fake driver" OFF)
option(GPUWHY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
endif()
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(GPUWHY_WERROR)
  add_compile_options(-Werror)
endif()
# GCC 12 reports these falsely from inside the standard library.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

include(cmake/UnityBuild.cmake)
include(cmake/Dependencies.cmake)
include(cmake/NvidiaHeaders.cmake)

# The build folder is laid out as an installation is, since the executable finds its other files from its own path.
set(GPUWHY_PRIVATE_DIR lib/gpuwhy)
set(GPUWHY_DATA_DIR share/gpuwhy)

configure_file(${GPUWHY_DATA_DIR}/demo.gpuwhy ${GPUWHY_DATA_DIR}/demo.gpuwhy COPYONLY)
install(FILES ${GPUWHY_DATA_DIR}/demo.gpuwhy DESTINATION ${GPUWHY_DATA_DIR})

add_subdirectory(src)
add_subdirectory(python)

if(GPUWHY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
