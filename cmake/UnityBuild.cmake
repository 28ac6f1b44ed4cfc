# A file of ours spends most of its compile time in the standard library's headers, and on templates that its neighbours
# instantiate too. A unity build compiles all the sources of a layer as one file, and so does that work once. Names that
# are private to a source file must then differ from all others in its layer.
#
# The developer's build compiles each file alone, so that an edit is cheap.
string(COMPARE NOTEQUAL "${CMAKE_BUILD_TYPE}" Dev unity_by_default)
option(GPUWHY_UNITY "Compile the sources of each layer as one file" ${unity_by_default})

# Adds every source in and below `folder` to `target`.
function(gpuwhy_add_sources target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUWHY_UNITY} UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  if(GPUWHY_UNITY)
    # These mistake one source for another's scope, or for a header.
    target_compile_options(${target} PRIVATE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()
