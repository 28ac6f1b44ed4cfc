// Applies the frameworks' rules to the frames of a recording.
#pragma once

#include <vector>

#include "frameworks/framework.hpp"
#include "model/recording.hpp"

namespace gpuwhy {

/// The roles of a frame or of many, a bit for each.
class Roles {
 public:
  void add(Role role) { bits_ |= 1U << static_cast<unsigned>(role); }
  void add(Roles more) { bits_ |= more.bits_; }
  void remove(Role role) { bits_ &= ~(1U << static_cast<unsigned>(role)); }
  bool has(Role role) const { return (bits_ >> static_cast<unsigned>(role) & 1U) != 0; }

  Role purpose() const {
    auto role = static_cast<unsigned>(Role::compiling);
    while (role > 0 && !has(static_cast<Role>(role))) --role;
    return static_cast<Role>(role);
  }

 private:
  uint32_t bits_ = 0;
};

/// By frame id.
std::vector<Roles> roles_of_frames(const Recording& recording);

/// Slow: for a few frames, and not for each sample.
Roles roles_of(const Recording& recording, FrameId frame);
inline bool has_role(const Recording& recording, FrameId frame, Role role) {
  return roles_of(recording, frame).has(role);
}

/// Innermost first.
std::vector<FrameId> frames_in(const Recording& recording, StackId stack);

}  // namespace gpuwhy
