// Says what the live tensors of one process on one GPU are for, from the way in which each was made and freed.
//
// | Part        | A block that                                                                        |
// |-------------|-------------------------------------------------------------------------------------|
// | weights     | a module lists as a parameter or a buffer, or that was made while one was built     |
// | optimizer   | an optimizer's step made, and that outlives the step                                |
// | gradients   | the backward pass made, that outlives the pass, and that has the size of a weight   |
// | activations | a model or its backward pass made, or that its line makes and frees in every round  |
//
// Some of that shows only when a block is freed, so the blocks of the peak are kept until it is written or surpassed.
// Blocks are grouped by the place that makes them. A group begins a new round each time that the program comes back to
// it, and for a module only once the model has been called anew, so that a loop inside a model is one round.
#pragma once

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "frameworks/roles.hpp"

namespace gpuwhy {

/// Of a program that goes on after each failure, later ones keep their holdings ever more rarely.
constexpr bool keeps_holdings(size_t failures) { return failures <= 8 || std::has_single_bit(failures); }

class TensorLedger {
 public:
  struct Made {
    Nanos time = 0;
    uint64_t address = 0;
    uint64_t bytes = 0;
    uint64_t live = 0;  ///< Of all blocks with this one, also those that the ledger is not told of.
    uint32_t site = 0;  ///< Tells apart the calls of one line.
    StackId stack{};
    StringId module{};
    bool in_backward = false;
    bool records_gradients = false;
    bool is_out_of_order = false;  ///< It was there before the first that is in order.
    bool is_of_all = false;        ///< The ledger is being told of every block.

    // The first input of the operator that made it, where that is known.
    uint64_t source = 0;
    uint64_t source_elements = 0;
    bool is_copy = false;
    bool in_convolution = false;
  };

  TensorLedger(ProcessId process, DeviceId device) : process_(process), device_(device) {}

  void allocate(const Recording& recording, const Made& made);
  void release(Nanos time, uint64_t address, bool in_backward);

  /// Adds a live block of which it was not told.
  void adopt(uint64_t address, uint64_t bytes);

  /// Ignores an address that it does not know.
  void identify(uint64_t address, MemoryPart part, StringId module);

  /// Those of the highest point since the last sample. Gradients and activations stay unknown where much was not
  /// followed.
  void add_parts(TensorSample& sample);

  std::vector<Holding> holdings_at(const MemoryFailure& failure) const;

  /// Adds the peak, what piles up and the events for a replay to the recording, ever more rarely as time goes on.
  void write_due(Recording& recording, Nanos now);
  void write_rest(Recording& recording);

 private:
  enum class Origin : uint8_t { elsewhere, building, model, backward, optimizer };

  struct Group {
    StackId stack{};
    StringId module{};
    Origin origin{};
    Nanos last_made = 0;
    uint32_t round = 0;
    uint32_t model_call = 0;            ///< In which that round began.
    uint32_t in_a_row = 0;              ///< Allocations with no other group's between.
    std::map<uint32_t, uint32_t> live;  ///< Blocks by round.
    uint32_t most_rounds = 0;           ///< Live at once, since it was last empty.
    uint32_t most_drained = 0;          ///< The same, before that.
    bool has_released = false;
    bool recurs = false;  ///< It has allocated again after a release.
    bool was_brief = false;
  };

  struct Block {
    Group* group = nullptr;
    StackId stack{};
    StringId module{};
    uint64_t bytes = 0;
    uint64_t serial = 0;
    uint64_t kind = 0;  ///< The same for the block that takes its place in the next step.
    uint32_t round = 0;
    uint32_t backward_pass = 0;      ///< The last to have begun when it was made.
    uint32_t event = 0;              ///< Its number in the replay, or 0.
    MemoryPart counted{};            ///< In `parts_`.
    std::optional<MemoryPart> part;  ///< Once it is certain.
    bool in_convolution = false;
    bool is_workspace = false;  ///< A convolution made it last, and has let it go.
    bool is_input = false;      ///< A model reads all of it.
  };
  using BlockPointer = std::shared_ptr<Block>;

  struct Event {
    Nanos time;
    BlockPointer block;
    bool is_release;
  };

  using Parts = std::array<uint64_t, 5>;

  Origin origin_of(const Recording& recording, const Made& made);
  Group& enter_group(const Recording& recording, const Made& made);
  void note_source(const Made& made, const Block& block);
  void insert(uint64_t address, const BlockPointer& block, bool replays);
  void count_as(Block& block, MemoryPart part);
  void consider_peak(uint64_t live);
  MemoryPart part_of(const Block& block, bool pass_is_over) const;
  MemoryPart part_of(const Block& block) const;
  bool has_size_of_weight(uint64_t bytes) const;
  bool scales(const Block& block, const std::set<uint64_t>& forward_sizes) const;
  std::vector<const Block*> live_blocks(uint64_t until_serial) const;
  std::vector<Holding> holdings(const std::vector<const Block*>& blocks, const Holding& moment, uint64_t serial) const;
  void write_peak(Recording& recording);
  void write_piles(Recording& recording, Nanos time) const;
  void write_events(Recording& recording, Nanos until);

  ProcessId process_;
  DeviceId device_;
  std::unordered_map<StackId, std::pair<Roles, bool>> stacks_;  ///< And whether it has a frame of the user's.
  std::map<std::tuple<uint32_t, StringId, Origin>, Group> groups_;
  Group adopted_;
  std::unordered_map<uint64_t, BlockPointer> live_;
  uint64_t serial_ = 0;
  Nanos now_ = 0;
  std::optional<Nanos> start_;
  Nanos next_write_ = 0;
  Nanos next_peak_ = 0;

  Group* last_group_ = nullptr;
  Group* first_in_model_ = nullptr;  ///< Of the current call of a model.
  uint32_t model_calls_ = 0;
  uint32_t backward_passes_ = 0;
  uint32_t cleared_pass_ = 0;  ///< The last of which a gradient has been freed.
  bool in_backward_ = false;
  StackId last_stack_{};
  StackId backward_stack_{};
  std::set<uint64_t> weight_sizes_;
  std::set<uint64_t> weight_copies_;  ///< By `Block::kind`.

  Parts parts_{};
  uint64_t followed_ = 0;
  std::pair<uint64_t, Parts> period_high_{};  ///< Of what was followed.

  struct Peak {
    double score = 0;
    uint64_t live = 0;
    uint64_t serial = 0;
    Nanos time = 0;
    std::vector<BlockPointer> freed;
    bool is_written = true;
  };
  Peak peak_;

  std::vector<Event> events_;
  size_t events_wanted_ = 0;
  size_t events_written_ = 0;
  double score_of_events_ = 0;
};

}  // namespace gpuwhy
