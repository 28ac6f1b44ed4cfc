# Run as a script: joins the files of WEB into one page, and writes that to OUTPUT as C++.
#
# A page in one file cannot import modules, so each becomes a function that runs when it is first imported. That takes
# only two forms: `import { a, b } from "./name.js";` and `export` before a function, class or const.
cmake_minimum_required(VERSION 3.22)

set(script [=["use strict";
const modules = new Map();
function load(name) {
  const entry = modules.get(name);
  return (entry.exports ??= entry.run());
}
]=])
file(GLOB modules RELATIVE ${WEB} ${WEB}/*.js)
list(REMOVE_ITEM modules types.js)
foreach(module IN LISTS modules)
  file(READ ${WEB}/${module} source)
  string(REGEX MATCHALL "\nexport (async )?(function|class|const) [A-Za-z_0-9]+" exports "\n${source}")
  list(TRANSFORM exports REPLACE ".* " "")
  list(JOIN exports ", " exports)
  string(REGEX REPLACE "\nexport (async|function|class|const) " "\n\\1 " source "\n${source}")
  string(REGEX REPLACE "\nimport ({[^}]*}) from \"\\./([a-z_]+\\.js)\"" "\nconst \\1 = load(\"\\2\")" source "${source}")
  if(source MATCHES "\n(import|export) |</script|<!--")
    message(FATAL_ERROR "web/${module} has `${CMAKE_MATCH_0}` in a form that cannot go into the page")
  endif()
  string(APPEND script "modules.set(\"${module}\", { run() {${source}return { ${exports} };\n} });\n")
endforeach()
string(APPEND script "load(\"main.js\");")

file(READ ${WEB}/style.css style)
file(READ ${WEB}/page.html page)
string(REPLACE "{{style}}" "${style}" page "${page}")
string(REPLACE "{{script}}" "${script}" page "${page}")
file(WRITE ${OUTPUT} "// Made from web/ by cmake/EmbedWeb.cmake.
#include \"present/html/assets.hpp\"

std::string_view gpuwhy::html::page_template() { return R\"gpuwhy_page(${page})gpuwhy_page\"; }
")
