// Traces in Chrome's trace event JSON. Many tools write it, each with its own meaning.
#pragma once

#include "import/chrome_json.hpp"
#include "import/importers.hpp"

namespace gpuwhy {

/// Makes a recording of one tool's events, and ignores any others.
class chrome::Dialect {
 public:
  virtual ~Dialect() = default;

  virtual void take(const Event& event) = 0;

  /// Whether the events so far are its tool's.
  virtual bool recognised() const = 0;
  virtual Recording finish(const Summary& summary) = 0;
};

bool is_chrome_trace(Source& source);

/// With whichever importer's dialect recognises the events.
Opened read_chrome_trace(Source& source);

template <class Dialect>
constexpr Importer chrome_importer(std::string_view tool) {
  return {.kind = "a trace",
          .tool = tool,
          .extension = ".json",
          .recognises = is_chrome_trace,
          .read = read_chrome_trace,
          .dialect = []() -> std::unique_ptr<chrome::Dialect> { return std::make_unique<Dialect>(); }};
}

}  // namespace gpuwhy
