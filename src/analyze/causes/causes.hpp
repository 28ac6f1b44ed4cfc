// A cause is one function in one file of this folder, declared here and listed at the end.
#pragma once

#include <optional>

#include "analyze/causes/evidence.hpp"

namespace gpuwhy::causes {

using Verdict = std::optional<Finding>;

Verdict input(const Evidence& evidence);
Verdict compile(const Evidence& evidence);
Verdict host_compute(const Evidence& evidence);
Verdict host_wait(const Evidence& evidence);
Verdict cpu_starved(const Evidence& evidence);
Verdict no_work(const Evidence& evidence);
Verdict shared_gpu(const Evidence& evidence);
Verdict launch_blocking(const Evidence& evidence);
Verdict alloc(const Evidence& evidence);
Verdict pageable_copy(const Evidence& evidence);
Verdict small_copies(const Evidence& evidence);
Verdict streams_serialized(const Evidence& evidence);
Verdict sync(const Evidence& evidence);
Verdict launch_bound(const Evidence& evidence);
Verdict numa(const Evidence& evidence);
Verdict slow_link(const Evidence& evidence);
Verdict transfer_bound(const Evidence& evidence);
Verdict small_grid(const Evidence& evidence);
Verdict no_tensor_cores(const Evidence& evidence);
Verdict throttle(const Evidence& evidence);

Verdict underused(const SampleEvidence& evidence);
Verdict throttle_untraced(const SampleEvidence& evidence);
Verdict slow_link_untraced(const SampleEvidence& evidence);

/// Concerns the whole program, and no one GPU.
Verdict gpu_unused(const Recording& recording, const Host& host);

/// For each GPU with traced work. A cause comes after those that take precedence over it, and can see what they found.
constexpr Verdict (*kFromTrace[])(const Evidence&) = {
    input,
    compile,
    host_compute,
    host_wait,
    cpu_starved,
    no_work,
    shared_gpu,
    launch_blocking,
    alloc,
    pageable_copy,
    small_copies,
    streams_serialized,
    sync,
    launch_bound,
    numa,
    slow_link,
    transfer_bound,
    small_grid,
    no_tensor_cores,
    throttle,
};

/// For each GPU, traced or not.
constexpr Verdict (*kFromSamples[])(const SampleEvidence&) = {
    underused,
    throttle_untraced,
    slow_link_untraced,
};

}  // namespace gpuwhy::causes
