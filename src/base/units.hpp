// Quantities as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuwhy {

std::string format_time(double nanoseconds);       ///< "1.25 ms"
std::string format_bytes(double bytes);            ///< "2.25 GiB"
std::string format_rate(double bytes_per_second);  ///< "51.2 GB/s", decimal, as links are rated
std::string format_share(double share);            ///< "23%"; never "0%" or "100%" by rounding
std::string format_count(uint64_t count);          ///< "12,345"
std::string format_count(uint64_t count, std::string_view one, std::string_view many);  ///< "1 copy", "2 copies"

/// Nanoseconds from "1.5" (seconds), "200ms", "30s", "5m", "2h" or "1d". Throws `Error`.
int64_t parse_time(std::string_view text);

}  // namespace gpuwhy
