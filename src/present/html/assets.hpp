// The files of web/, which cmake/EmbedWeb.cmake puts in the executable.
#pragma once

#include <string_view>

namespace gpuwhy::html {

/// page.html, with the style and the script in it. It has gaps such as {{title}}.
std::string_view page_template();

}  // namespace gpuwhy::html
