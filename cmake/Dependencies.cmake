# The system's libraries. A missing one stops the build with the name of its package.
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

# protozero is only headers, and has no package file.
find_path(GPUWHY_PROTOZERO_INCLUDE protozero/pbf_writer.hpp)
if(NOT GPUWHY_PROTOZERO_INCLUDE)
  gpuwhy_missing(protozero libprotozero-dev)
endif()
