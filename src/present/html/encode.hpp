#pragma once

#include <string>

#include "present/html/thin.hpp"

namespace gpuwhy::html {

/// Everything that the page's script reads, packed. web/types.js gives its shape.
std::string encode(const Source& source, const View& view, const Thinning& thinning);

}  // namespace gpuwhy::html
