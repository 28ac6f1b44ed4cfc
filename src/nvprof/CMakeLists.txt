# All of nvprof's emulation. The rest knows it by one entry in the list of importers and one in the list of commands.
gpuwhy_add_sources(gpuwhy_import import)

add_library(gpuwhy_nvprof_output STATIC)
gpuwhy_add_sources(gpuwhy_nvprof_output output)
target_precompile_headers(gpuwhy_nvprof_output REUSE_FROM gpuwhy_model)
target_compile_options(gpuwhy_nvprof_output PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(gpuwhy_nvprof_output PUBLIC gpuwhy_import gpuwhy_present)

gpuwhy_add_sources(gpuwhy command)
target_link_libraries(gpuwhy PRIVATE gpuwhy_nvprof_output)

# CUPTI's numbering of the runtime and driver APIs, which nvprof's databases use, as initializers `{id, "name"},`.
foreach(api runtime driver)
  file(STRINGS ${GPUWHY_NVIDIA_INCLUDE}/cupti_${api}_cbid.h lines REGEX "_CBID_(__)?cu[A-Za-z0-9_]+ *= *[0-9]+,")
  list(TRANSFORM lines REPLACE ".*_CBID_([A-Za-z0-9_]+) *= *([0-9]+),.*" "{\\2, \"\\1\"},")
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT call-ids/${api}_calls.inc CONTENT "${lines}\n")
endforeach()
target_include_directories(gpuwhy_import PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/call-ids)
