#pragma once

#include <memory>
#include <string>

#include "analyze/live.hpp"

namespace prometheus {
class Exposer;
}

namespace gpuwhy::cli {

/// "HOST:PORT" in numbers, from "[HOST:]PORT". The host is loopback unless it is given. Throws `Error`.
std::string parse_listen_address(const std::string& given);

/// Serves a machine's metrics at /metrics, from threads of its own.
class MetricsServer {
 public:
  /// Throws `Error`.
  MetricsServer(const std::string& address, const LiveMachine& machine);
  ~MetricsServer();

  void publish(const LiveMachine& machine);

  const std::string& url() const { return url_; }

 private:
  class Latest;
  std::shared_ptr<Latest> latest_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::string url_;
};

}  // namespace gpuwhy::cli
