# Writes CUPTI's numbering of the runtime and driver APIs, which nvprof's databases use, as initializers `{id, "name"},`.
set(GPUWHY_CALL_IDS ${PROJECT_BINARY_DIR}/call-ids)
foreach(api runtime driver)
  file(STRINGS ${GPUWHY_NVIDIA_INCLUDE}/cupti_${api}_cbid.h lines REGEX "_CBID_(__)?cu[A-Za-z0-9_]+ *= *[0-9]+,")
  list(TRANSFORM lines REPLACE ".*_CBID_([A-Za-z0-9_]+) *= *([0-9]+),.*" "{\\2, \"\\1\"},")
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT ${GPUWHY_CALL_IDS}/${api}_calls.inc CONTENT "${lines}\n")
endforeach()
