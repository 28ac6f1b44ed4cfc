#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy {

/// Why the GPU was idle, or busy to little effect. docs/causes.md explains each.
enum class Cause : uint8_t {
  unknown,
  startup,
  shutdown,
  input,
  compile,
  host_compute,
  host_wait,
  cpu_starved,
  launch_bound,
  sync,
  launch_blocking,
  alloc,
  pageable_copy,
  small_copies,
  transfer_bound,
  streams_serialized,
  small_grid,
  no_tensor_cores,
  throttle,
  shared_gpu,
  numa,
  slow_link,
  comm,
  straggler,
  stalled,
  no_work,
  gpu_unused,
  underused,
};

constexpr size_t kCauseCount = static_cast<size_t>(Cause::underused) + 1;

/// As the JSON and the docs spell it.
constexpr std::string_view name_of(Cause cause) {
  constexpr std::string_view kNames[kCauseCount] = {"unknown",
                                                    "startup",
                                                    "shutdown",
                                                    "input",
                                                    "compile",
                                                    "host-compute",
                                                    "host-wait",
                                                    "cpu-starved",
                                                    "launch-bound",
                                                    "sync",
                                                    "launch-blocking",
                                                    "alloc",
                                                    "pageable-copy",
                                                    "small-copies",
                                                    "transfer-bound",
                                                    "streams-serialized",
                                                    "small-grid",
                                                    "no-tensor-cores",
                                                    "throttle",
                                                    "shared-gpu",
                                                    "numa",
                                                    "slow-link",
                                                    "comm",
                                                    "straggler",
                                                    "stalled",
                                                    "no-work",
                                                    "gpu-unused",
                                                    "underused"};
  return kNames[static_cast<size_t>(cause)];
}

}  // namespace gpuwhy
