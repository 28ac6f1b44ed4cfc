#pragma once

#include <map>
#include <set>

#include "analyze/causes/detector.hpp"

namespace gpuwhy::causes {

/// Which of CUDA's rules kept work in one stream from overlapping the work before it in another.
enum class Rule : uint8_t {
  none,  ///< They did overlap.
  default_stream,
  event,
  sync,
  allocation,
  queue,
  pageable,
  blocking_launch,
  copy_engine,
  full,
  late,
};

/// The places in the steady part where the program turns from one stream to another, and could have had overlap.
///
/// Streams that do different things, as copying and computing, are ordered by events and syncs on purpose. So apart
/// from the default stream's rule, only streams that run the same operations are taken to hold independent tasks.
class Handovers {
 public:
  explicit Handovers(const Evidence& evidence);

  const Tally<Rule>& rules() const { return rules_; }

  /// The call that is responsible for each.
  const std::map<Index, Rule>& calls() const { return calls_; }
  Rule rule_of(Index call) const;
  Rule rule_of(Index work, const Edge& edge) const;
  std::optional<Interval> example(Rule rule) const;

 private:
  bool are_alike(Index before, Index after) const;
  void classify(Index before, Index after);
  std::pair<Rule, Index> held_on_host(Index before, Index after) const;

  const Evidence& evidence_;
  std::map<std::pair<StreamId, uint32_t>, size_t> runs_;  ///< How often each stream runs each signature.
  Tally<Rule> rules_;
  std::map<Index, Rule> calls_;
  std::map<Rule, Interval> examples_;
};

}  // namespace gpuwhy::causes
