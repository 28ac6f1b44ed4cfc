# All of nvprof's emulation. The rest knows it by one entry in the list of importers and one in the list of commands.
file(GLOB sources CONFIGURE_DEPENDS import/*.cpp)
target_sources(gpuwhy_import PRIVATE ${sources})

file(GLOB sources CONFIGURE_DEPENDS output/*.cpp)
add_library(gpuwhy_nvprof_output STATIC ${sources})
target_link_libraries(gpuwhy_nvprof_output PUBLIC gpuwhy_import gpuwhy_present)

file(GLOB sources CONFIGURE_DEPENDS command/*.cpp)
target_sources(gpuwhy PRIVATE ${sources})
target_link_libraries(gpuwhy PRIVATE gpuwhy_nvprof_output)

# CUPTI's numbering of the runtime and driver APIs, which nvprof's databases use, as initializers `{id, "name"},`.
foreach(api runtime driver)
  file(STRINGS ${GPUWHY_NVIDIA_INCLUDE}/cupti_${api}_cbid.h lines REGEX "_CBID_(__)?cu[A-Za-z0-9_]+ *= *[0-9]+,")
  list(TRANSFORM lines REPLACE ".*_CBID_([A-Za-z0-9_]+) *= *([0-9]+),.*" "{\\2, \"\\1\"},")
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT call-ids/${api}_calls.inc CONTENT "${lines}\n")
endforeach()
set_source_files_properties(import/calls.cpp TARGET_DIRECTORY gpuwhy_import
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/call-ids)
