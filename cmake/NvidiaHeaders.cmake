# The target `nvidia_headers`: NVML, CUPTI, NVTX and the driver API, from NVIDIA's wheels or a CUDA 13 toolkit.
# Nothing of NVIDIA's is linked. Set GPUWHY_NVIDIA_INCLUDE to a folder that holds them all to choose for yourself.
find_package(Python 3.10 QUIET COMPONENTS Interpreter)

function(gpuwhy_use_first_complete)
  foreach(folder IN LISTS ARGN)
    if(NOT GPUWHY_NVIDIA_INCLUDE AND EXISTS ${folder}/nvml.h AND EXISTS ${folder}/cupti_activity.h
       AND EXISTS ${folder}/crt/host_defines.h AND EXISTS ${folder}/nvtx3/nvToolsExt.h)
      file(STRINGS ${folder}/cuda.h is_13 REGEX "define CUDA_VERSION 13")
      if(is_13)
        set(GPUWHY_NVIDIA_INCLUDE ${folder} CACHE PATH "The folder with NVIDIA's headers" FORCE)
      endif()
    endif()
  endforeach()
endfunction()

# pip's isolated build environment is gone by the next build.
if(GPUWHY_NVIDIA_INCLUDE AND NOT EXISTS ${GPUWHY_NVIDIA_INCLUDE}/nvml.h)
  unset(GPUWHY_NVIDIA_INCLUDE CACHE)
endif()

if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*filter(None, sys.path), sep=';', end='')"
                  OUTPUT_VARIABLE python_folders)
  list(TRANSFORM python_folders APPEND /nvidia/cu13/include)
endif()
set(fetched ${PROJECT_BINARY_DIR}/nvidia-wheels)
gpuwhy_use_first_complete(${python_folders} $ENV{CUDA_HOME}/include /usr/local/cuda/include ${fetched}/nvidia/cu13/include)

if(NOT GPUWHY_NVIDIA_INCLUDE)
  file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml wheels REGEX "^ *\"nvidia-[a-z-]+==")
  string(REGEX MATCHALL "nvidia-[^\"]+" wheels "${wheels}")
  if(Python_FOUND)
    message(STATUS "Fetching NVIDIA's headers with pip")
    execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --no-deps --upgrade --target ${fetched} ${wheels})
    gpuwhy_use_first_complete(${fetched}/nvidia/cu13/include)
  endif()
  if(NOT GPUWHY_NVIDIA_INCLUDE)
    list(JOIN wheels " " wheels)
    message(FATAL_ERROR "gpuwhy needs NVIDIA's headers: install a CUDA 13 toolkit, or `pip install ${wheels}`")
  endif()
endif()

add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE ${GPUWHY_NVIDIA_INCLUDE})
# Older drivers have only the calls that newer headers deprecate.
target_compile_options(nvidia_headers INTERFACE -Wno-deprecated-declarations)
target_compile_definitions(nvidia_headers INTERFACE NVTX_NO_IMPL)
