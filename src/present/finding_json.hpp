#pragma once

#include "analyze/finding.hpp"
#include "present/json_values.hpp"

namespace gpuwhy {

Json place_json(const Place& place);

/// With `example` null, since its times count from an origin that the finding does not know.
Json finding_json(const Finding& finding);

}  // namespace gpuwhy
