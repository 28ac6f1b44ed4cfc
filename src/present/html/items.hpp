#pragma once

#include <array>
#include <map>

#include "present/html/view.hpp"

namespace gpuwhy::html {

/// Describes each distinct thing once, and gives its position in `items`.
class Items {
 public:
  Items(const Source& source, std::vector<Item>& items) : source_(source), items_(items) {}

  Index of(const Operation& operation);
  Index of(const Call& call);
  Index of(const Range& range);
  Index of(const Delay& delay);
  Index of(const Activity& activity);
  Index idle(Cause cause, StackId stack);
  Index add(Item item);

 private:
  enum class Sort : uint8_t { kernel, transfer, call, range, delay, activity, idle };

  template <class Describe, class... Parts>
  Index find(Describe describe, Sort sort, Parts... parts) {
    const auto [entry, added] = known_.try_emplace({static_cast<uint64_t>(sort), static_cast<uint64_t>(parts)...});
    if (added) entry->second = add(describe());
    return entry->second;
  }

  const Source& source_;
  std::vector<Item>& items_;
  std::map<std::array<uint64_t, 7>, Index> known_;
};

// Tables find their events on the timeline by these names.
std::string kernel_name(const Recording& recording, StringId symbol);
std::string kernel_label(const Recording& recording, StringId symbol);
std::string copy_name(Direction direction, MemoryKind host_memory);

std::string grid_of(const Shape& shape);   ///< "128 × 4"
std::string block_of(const Shape& shape);  ///< "256"

/// "GPU 0", with its host where the recording has several.
std::string gpu_title(const Recording& recording, DeviceId device);
std::string process_title(const Recording& recording, ProcessId process);

/// A sample, and the time that is nearer to it than to any other.
struct Sampled {
  Interval time;
  const Activity* activity = nullptr;
};
std::vector<Sampled> sampled_time(const Host& host, Host::Thread thread);

}  // namespace gpuwhy::html
