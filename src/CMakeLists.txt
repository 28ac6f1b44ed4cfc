# The Python module needs the layers to be position independent. The executable is built alike, to share their
# precompiled header. Hidden symbols can be inlined all the same.
add_compile_options(-fPIC)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# One library a folder, made of every source in it. What each links is what it may include.
function(gpuwhy_layer folder)
  add_library(gpuwhy_${folder} STATIC)
  gpuwhy_add_sources(gpuwhy_${folder} ${folder})
  target_link_libraries(gpuwhy_${folder} PUBLIC ${ARGN})
endfunction()

gpuwhy_layer(base fmt::fmt Threads::Threads)
target_link_libraries(gpuwhy_base PRIVATE headers::iberty ${GPUWHY_IBERTY} headers::unistring ${GPUWHY_UNISTRING})
target_include_directories(gpuwhy_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(gpuwhy_base PUBLIC GPUWHY_VERSION="${PROJECT_VERSION}")
gpuwhy_layer(model gpuwhy_base)
gpuwhy_layer(format gpuwhy_model PkgConfig::libzstd PkgConfig::libxxhash)
gpuwhy_layer(frameworks gpuwhy_model)
gpuwhy_layer(memory gpuwhy_frameworks)
gpuwhy_layer(sample gpuwhy_model nvidia_headers PkgConfig::libelf ${CMAKE_DL_LIBS})
gpuwhy_layer(record gpuwhy_format gpuwhy_memory gpuwhy_sample PkgConfig::libdw Threads::Threads)
gpuwhy_layer(import gpuwhy_format gpuwhy_memory PkgConfig::sqlite3 PkgConfig::zlib Threads::Threads)
# Privately, since its flags would change every file that links this.
target_link_libraries(gpuwhy_import PRIVATE simdjson::simdjson headers::boost headers::date headers::rapidjson)
gpuwhy_layer(analyze gpuwhy_memory)
gpuwhy_layer(present gpuwhy_analyze nlohmann_json::nlohmann_json PkgConfig::sqlite3)
target_link_libraries(gpuwhy_present PRIVATE headers::protozero)

file(GLOB web_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*)
set(embed_web ${PROJECT_SOURCE_DIR}/cmake/EmbedWeb.cmake)
add_custom_command(OUTPUT web_assets.cpp DEPENDS ${web_files} ${embed_web} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DESBUILD=${GPUWHY_ESBUILD} -DWEB=${PROJECT_SOURCE_DIR}/web -DOUTPUT=web_assets.cpp -P ${embed_web})
target_sources(gpuwhy_present PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/web_assets.cpp)
target_link_libraries(gpuwhy_present PRIVATE PkgConfig::zlib)

add_executable(gpuwhy)
gpuwhy_add_sources(gpuwhy cli)
target_link_libraries(gpuwhy PRIVATE gpuwhy_record gpuwhy_import gpuwhy_present CLI11::CLI11 PkgConfig::prometheus-cpp-pull)
set_target_properties(gpuwhy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_options(gpuwhy PRIVATE $<$<CONFIG:Release>:-s>)
install(TARGETS gpuwhy DESTINATION bin)

target_precompile_headers(gpuwhy_model PRIVATE <algorithm> <array> <charconv> <deque> <filesystem> <functional>
  <map> <memory> <set> <span> <unordered_map> <fmt/format.h> <model/recording.hpp>)
foreach(target gpuwhy_format gpuwhy_memory gpuwhy_sample gpuwhy_record gpuwhy_import gpuwhy_analyze gpuwhy_present gpuwhy)
  target_precompile_headers(${target} REUSE_FROM gpuwhy_model)
endforeach()

# These wait for the system or write a screen of text, so more optimization would only slow the build.
foreach(target gpuwhy_sample gpuwhy_present gpuwhy)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

add_subdirectory(nvprof)

# The tracer is a guest in other people's programs: it needs only libc, shows only its entry points, and is never
# unloaded, since its thread and its callbacks outlive whoever loaded it.
add_library(gpuwhy_trace MODULE)
gpuwhy_add_sources(gpuwhy_trace trace)
target_include_directories(gpuwhy_trace PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpuwhy_trace PRIVATE nvidia_headers Threads::Threads rt ${CMAKE_DL_LIBS})
target_link_options(gpuwhy_trace PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/trace/exports.map,--gc-sections,--no-undefined,-z,nodelete,-z,now)
set_target_properties(gpuwhy_trace PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GPUWHY_PRIVATE_DIR})
install(TARGETS gpuwhy_trace DESTINATION ${GPUWHY_PRIVATE_DIR})

add_executable(probe probe/probe.cpp)
target_link_libraries(probe PRIVATE nvidia_headers ${CMAKE_DL_LIBS})
set_target_properties(probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GPUWHY_PRIVATE_DIR})
install(TARGETS probe DESTINATION ${GPUWHY_PRIVATE_DIR})
