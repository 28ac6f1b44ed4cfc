#include "record/tensors.hpp"

#include "memory/error_text.hpp"
#include "record/wire_values.hpp"

namespace gpuwhy {
namespace {

/// A framework may raise one error several times on its way out.
constexpr Nanos kSameError = 20 * kMillisecond;

}  // namespace

void TensorKeeper::add(const Recording& recording, const wire::TensorMade& message, DeviceId device, StackId stack,
                       StringId module) {
  if (refusal_) refusal_->is_last_word = false;
  ledgers_.try_emplace(device, process_, device)
      .first->second.allocate(recording, {.time = message.time,
                                          .address = message.address,
                                          .bytes = message.bytes,
                                          .live = message.live,
                                          .site = message.site,
                                          .stack = stack,
                                          .module = module,
                                          .in_backward = message.in_backward != 0,
                                          .records_gradients = message.records_gradients != 0,
                                          .is_of_all = message.is_of_all != 0,
                                          .source = message.source,
                                          .source_elements = message.source_elements,
                                          .is_copy = message.is_copy != 0,
                                          .in_convolution = message.in_convolution != 0});
}

void TensorKeeper::add(const wire::TensorFreed& message, DeviceId device) {
  if (const auto ledger = ledgers_.find(device); ledger != ledgers_.end())
    ledger->second.release(message.time, message.address, message.in_backward != 0);
}

void TensorKeeper::add(const wire::TensorRole& message, DeviceId device, StringId module) {
  for (auto& [id, ledger] : ledgers_) {
    if (id == device) ledger.adopt(message.address, message.bytes);
    ledger.identify(message.address, message.is_state != 0 ? MemoryPart::optimizer : MemoryPart::weights, module);
  }
}

void TensorKeeper::add(Recording& recording, const wire::TensorSample& message, DeviceId device,
                       std::string_view framework) {
  TensorSample sample{.time = message.time,
                      .process = process_,
                      .device = device,
                      .framework = recording.strings.intern(framework),
                      .live_bytes = known(message.live),
                      .least_bytes = known(message.least),
                      .most_bytes = known(message.most),
                      .peak_bytes = known(message.peak),
                      .reserved_bytes = known(message.reserved),
                      .room_bytes = known(message.room),
                      .limit_bytes = known(message.limit)};
  if (const auto ledger = ledgers_.find(device); ledger != ledgers_.end() && sample.most_bytes) {
    ledger->second.add_parts(sample);
    ledger->second.write_due(recording, sample.time);
  }
  recording.tensor_samples.push_back(last_samples_[{sample.framework, device}] = sample);
}

void TensorKeeper::add(Recording& recording, const wire::MemoryFailure& message, DeviceId device, StackId stack,
                       std::string_view tail) {
  const std::string_view framework = tail.substr(0, tail.find('\0'));
  MemoryFailure failure{.time = message.time,
                        .process = process_,
                        .device = device,
                        .framework = recording.strings.intern(framework),
                        .stack = stack,
                        .requested_bytes = known(message.requested),
                        .live_bytes = known(message.live),
                        .reserved_bytes = known(message.reserved),
                        .free_bytes = known(message.free)};
  if (message.source == wire::FailureSource::allocator) {
    const auto ledger = ledgers_.find(device);
    refusal_ = {failure};
    if (ledger != ledgers_.end()) refusal_->holdings = ledger->second.holdings_at(failure);
  } else if (message.source != wire::FailureSource::python) {
    recording.memory_failures.push_back(failure);
  } else if (const Reading requested = requested_in(tail.substr(framework.size()));
             refusal_ && requested && refusal_->failure.framework == failure.framework) {
    // An error of the backward pass gets its line only here.
    refusal_->failure.stack = stack;
    write(recording, refusal_->failure, refusal_->holdings);
    refusal_.reset();
    last_error_ = message.time;
  } else if (!last_error_ || message.time - *last_error_ > kSameError) {
    failure.requested_bytes = requested;
    write(recording, failure, {});
    last_error_ = message.time;
  }
}

void TensorKeeper::write(Recording& recording, MemoryFailure failure, const std::vector<Holding>& holdings) {
  const TensorSample* fullest = nullptr;
  for (const auto& [key, sample] : last_samples_) {
    if (sample.framework == failure.framework &&
        (failure.device == DeviceId::none || failure.device == sample.device) &&
        (fullest == nullptr || *sample.live_bytes > *fullest->live_bytes))
      fullest = &sample;
  }
  if (fullest != nullptr) {
    failure.device = fullest->device;
    failure.limit_bytes = fullest->limit_bytes;
    if (!failure.live_bytes) failure.live_bytes = fullest->live_bytes;
    if (!failure.reserved_bytes) failure.reserved_bytes = fullest->reserved_bytes;
  }
  recording.memory_failures.push_back(failure);
  if (keeps_holdings(++errors_)) recording.holdings.insert(recording.holdings.end(), holdings.begin(), holdings.end());
}

void TensorKeeper::close(Recording& recording) {
  if (refusal_ && refusal_->is_last_word) write(recording, refusal_->failure, refusal_->holdings);
  for (auto& [device, ledger] : ledgers_) ledger.write_rest(recording);
}

}  // namespace gpuwhy
