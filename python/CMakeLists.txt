# The extension module. Without Python's headers or nanobind, everything else is built all the same.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python's headers (apt install python3-dev) and nanobind")
  endif()
  message(STATUS "Python's headers or nanobind are missing: the Python module is left out")
  return()
endif()

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS bindings/core.cpp bindings/gpu_limits.cpp)
get_target_property(nanobind_library _core LINK_LIBRARIES) # Its name says which ABI it is for.
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w $<$<CONFIG:Release>:-O1>)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(_core PRIVATE gpuwhy_import gpuwhy_present gpuwhy_sample)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

add_executable(launcher launcher.cpp)
target_link_options(launcher PRIVATE LINKER:--as-needed -s)
set_target_properties(launcher PROPERTIES OUTPUT_NAME gpuwhy)

if(SKBUILD)
  install(TARGETS _core DESTINATION .)
  install(TARGETS launcher DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

# The package as a wheel installs it, made of links. The folder's name tells gpuwhy that this code is not the user's.
set(package ${PROJECT_BINARY_DIR}/site-packages/gpuwhy)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gpuwhy gpuwhy/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gpuwhy/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
foreach(folder bin lib)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${folder} ${package}/${folder} SYMBOLIC)
endforeach()

# And its commands, as pyproject.toml lists them.
function(gpuwhy_script name module)
  set(path "import sys\nsys.path.insert(0, '${PROJECT_BINARY_DIR}/site-packages')")
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/${name}
    CONTENT "#!${Python_EXECUTABLE}\n${path}\nfrom ${module} import main\nmain()\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()
gpuwhy_script(gpuwhy-fleet gpuwhy._fleet.command)
gpuwhy_script(gpuwhy-parquet gpuwhy._parquet)
gpuwhy_script(gpuwhy-try gpuwhy._try.command)
