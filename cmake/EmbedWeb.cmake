# Run as a script: bundles the modules of WEB with ESBUILD, puts them and the style into the page, and writes that to
# OUTPUT as C++.
cmake_minimum_required(VERSION 3.22)

execute_process(COMMAND ${ESBUILD} main.js --bundle --format=iife --charset=utf8 --log-level=warning
  WORKING_DIRECTORY ${WEB} OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
file(READ ${WEB}/style.css style)
file(READ ${WEB}/page.html page)
string(REPLACE "{{style}}" "${style}" page "${page}")
string(REPLACE "{{script}}" "\"use strict\";\n${script}" page "${page}")
file(WRITE ${OUTPUT} "// Made from web/ by cmake/EmbedWeb.cmake.
#include \"present/html/assets.hpp\"

std::string_view gpuwhy::html::page_template() { return R\"gpuwhy_page(${page})gpuwhy_page\"; }
")
