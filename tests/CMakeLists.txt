gpuwhy_need_cmake(GTest "libgtest-dev libgmock-dev")
find_library(RAPIDCHECK rapidcheck)
if(NOT RAPIDCHECK)
  gpuwhy_missing(RapidCheck librapidcheck-dev)
endif()

# Tests spend their time compiling, not running.
add_compile_options(-O0)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
set(tracer_parts graph_lock.cpp other_client.cpp system.cpp)
list(TRANSFORM tracer_parts PREPEND ../src/trace/)
add_executable(unit_tests ${sources} ${tracer_parts})
target_link_libraries(unit_tests PRIVATE gpuwhy_record gpuwhy_import gpuwhy_present GTest::gmock_main ${RAPIDCHECK})
target_compile_definitions(unit_tests PRIVATE GPUWHY_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h> <model/recording.hpp>)
add_test(NAME unit COMMAND unit_tests)

# Each fake has the name of the library that it stands in for, in a folder of its own.
function(gpuwhy_fake name library major)
  add_library(fake_${name} SHARED fakes/${name}.cpp)
  target_link_libraries(fake_${name} PRIVATE nvidia_headers ${ARGN})
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME ${library} SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fakes/${name})
endfunction()
gpuwhy_fake(cuda cuda 1 ${CMAKE_DL_LIBS})
gpuwhy_fake(cudart cudart 13 fake_cuda)
gpuwhy_fake(cupti cupti 13 fake_cuda)
gpuwhy_fake(nvml nvidia-ml 1)

# It calls into PyTorch, which is loaded later.
add_library(fake_c10_cuda SHARED fakes/c10_cuda.cpp)
target_link_libraries(fake_c10_cuda PRIVATE nvidia_headers fake_cuda)
target_link_options(fake_c10_cuda PRIVATE LINKER:-z,lazy)
set_target_properties(fake_c10_cuda PROPERTIES
  OUTPUT_NAME c10_cuda LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fakes/c10_cuda)

add_library(kill_at_ptrace MODULE fakes/kill_at_ptrace.cpp)
target_link_libraries(kill_at_ptrace PRIVATE ${CMAKE_DL_LIBS})

file(GLOB programs CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS programs)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  # As users build theirs: optimized, with debug information that names the sources by their full paths.
  target_compile_options(${name} PRIVATE -O2 -g -fdebug-prefix-map=${PROJECT_SOURCE_DIR}/=${PROJECT_SOURCE_DIR}/)
  target_include_directories(${name} SYSTEM PRIVATE ${GPUWHY_NVIDIA_INCLUDE})
  target_link_libraries(${name} PRIVATE fake_cuda Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES
    CXX_COMPILER_LAUNCHER "" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)
endforeach()

# bench/overhead.py builds this where it runs. The lint needs to know how.
add_library(floor OBJECT EXCLUDE_FROM_ALL ../bench/floor.cpp)
target_link_libraries(floor PRIVATE nvidia_headers)

add_executable(dump tools/dump.cpp)
target_link_libraries(dump PRIVATE gpuwhy_import)
add_executable(make_chunk tools/make_chunk.cpp)
target_link_libraries(make_chunk PRIVATE gpuwhy_format)
add_executable(make_fixture tools/make_fixture.cpp)
target_link_libraries(make_fixture PRIVATE gpuwhy_import)
add_executable(synthesize tools/synthesize.cpp)
target_link_libraries(synthesize PRIVATE gpuwhy_format gpuwhy_present)
add_executable(simulate_job tools/simulate_job.cpp)
target_link_libraries(simulate_job PRIVATE gpuwhy_format)

# These two are for the sanitizers: see `./dev test` and `./dev fuzz`.
add_executable(record_only EXCLUDE_FROM_ALL tools/record_only.cpp)
target_link_libraries(record_only PRIVATE gpuwhy_record)
add_executable(fuzz_targets fuzz/targets.cpp)
target_link_libraries(fuzz_targets PRIVATE gpuwhy_record gpuwhy_import gpuwhy_present gpuwhy_nvprof_output)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_link_options(fuzz_targets PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_targets PRIVATE fuzz/replay.cpp)
endif()
