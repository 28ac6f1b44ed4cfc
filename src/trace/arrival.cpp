#include "trace/arrival.hpp"

#include <unistd.h>

#include <utility>

#include "trace/clock.hpp"
#include "trace/driver.hpp"
#include "trace/queues.hpp"

namespace gpuwhy::trace {
namespace {

/// A thread that captures launches all the while, so it has shown itself by then.
constexpr int64_t kShortestArrival = 250 * kMillisecond;

/// It stands for all the captures that are not known.
constexpr Queues::Capture kUnknownCaptures{nullptr, UINT32_MAX};

bool is_primary(CUcontext context) {
  CUdevice device = 0;
  unsigned flags = 0;
  int active = 0;
  CUcontext primary = nullptr;
  if (!ask(&Driver::current_device, &device) || !ask(&Driver::primary_state, device, &flags, &active)) return true;
  if (active == 0 || !ask(&Driver::retain_primary, &primary, device)) return false;
  ask(&Driver::release_primary, device);
  return primary == context;
}

/// Nor have the hooks seen the program make its contexts.
void learn_context() {
  static thread_local CUcontext known = nullptr;
  CUcontext context = nullptr;
  if (!ask(&Driver::current_context, &context) || context == nullptr || std::exchange(known, context) == context)
    return;
  if (!the<Queues>().was_added(context) && !is_primary(context)) the<Queues>().add_context(context);
}

}  // namespace

void Arrival::begin(bool caller_captures) {
  the<Queues>().begin_capture(kUnknownCaptures);
  if (caller_captures) in_unseen_capture_ = true;
  began_ = now();
  has_seen_launch_ = false;
  is_pending_ = true;
}

void Arrival::note_launch(CUstream stream, bool in_own_capture) {
  has_seen_launch_ = true;
  if (in_own_capture) return;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (!ask(&Driver::is_capturing, stream, &status)) return;
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) in_unseen_capture_ = true;
  if (in_unseen_capture_) return;
  learn_context();
  end_if_due();
}

void Arrival::sit_out() {
  for (; !is_over() && !in_unseen_capture_; usleep(1000)) end_if_due();
}

void Arrival::end_if_due() {
  if (now() - began_ < kShortestArrival) return;
  the<Queues>().end_capture(kUnknownCaptures);
  is_pending_ = false;
}

}  // namespace gpuwhy::trace
