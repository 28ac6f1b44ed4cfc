# The system's libraries and tools. A missing one stops the build with the name of its package.
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

function(gpuwhy_missing what package)
  message(FATAL_ERROR "gpuwhy needs ${what}. On Debian and Ubuntu: apt install ${package} (`./dev setup` installs them all)")
endfunction()

macro(gpuwhy_need_cmake name package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    gpuwhy_missing(${name} ${package})
  endif()
endmacro()

# Gives the target PkgConfig::<module>.
macro(gpuwhy_need_pkgconfig module package)
  pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
  if(NOT ${module}_FOUND)
    gpuwhy_missing(${module} ${package})
  endif()
endmacro()

if(NOT PKG_CONFIG_FOUND)
  gpuwhy_missing(pkg-config pkg-config)
endif()
find_program(GPUWHY_ESBUILD esbuild)
if(NOT GPUWHY_ESBUILD)
  gpuwhy_missing("esbuild, to bundle the script of its HTML report" esbuild)
endif()
gpuwhy_need_cmake(CLI11 libcli11-dev)
gpuwhy_need_cmake(fmt libfmt-dev)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE) # Otherwise fmt/core.h no longer has fmt::format.
endif()
gpuwhy_need_cmake(nlohmann_json nlohmann-json3-dev)
gpuwhy_need_cmake(simdjson libsimdjson-dev)
gpuwhy_need_pkgconfig(libdw libdw-dev)
gpuwhy_need_pkgconfig(libelf libelf-dev)
gpuwhy_need_pkgconfig(libxxhash libxxhash-dev)
gpuwhy_need_pkgconfig(libzstd libzstd-dev)
gpuwhy_need_pkgconfig(prometheus-cpp-pull prometheus-cpp-dev)
gpuwhy_need_pkgconfig(sqlite3 libsqlite3-dev)
gpuwhy_need_pkgconfig(zlib zlib1g-dev)

# Gives the target headers::<name>, for a library that has no package file or of which only headers are used.
# Further arguments go to `find_path`.
function(gpuwhy_need_headers name header package)
  find_path(GPUWHY_${name}_INCLUDE ${header} ${ARGN})
  if(NOT GPUWHY_${name}_INCLUDE)
    gpuwhy_missing(${name} ${package})
  endif()
  add_library(headers::${name} INTERFACE IMPORTED)
  target_include_directories(headers::${name} INTERFACE ${GPUWHY_${name}_INCLUDE})
endfunction()

gpuwhy_need_headers(boost boost/tokenizer.hpp libboost-dev)
gpuwhy_need_headers(date date/date.h libhowardhinnant-date-dev)
gpuwhy_need_headers(iberty demangle.h libiberty-dev PATH_SUFFIXES libiberty)
gpuwhy_need_headers(protozero protozero/pbf_writer.hpp libprotozero-dev)
gpuwhy_need_headers(rapidjson rapidjson/encodedstream.h rapidjson-dev)
gpuwhy_need_headers(unistring uniwidth.h libunistring-dev)
find_library(GPUWHY_IBERTY iberty HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} REQUIRED) # conda-forge's comes with GCC.
find_library(GPUWHY_UNISTRING unistring REQUIRED)
