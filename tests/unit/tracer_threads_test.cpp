// How the tracer keeps the program's threads from racing inside CUPTI.
#include <gtest/gtest.h>

#include <future>
#include <thread>

#include "trace/graph_lock.hpp"

namespace gpuwhy::trace {
namespace {

using Use = GraphLock::Use;
constexpr std::chrono::minutes kEndless{10};

TEST(GraphLock, ACallThatChangesAGraphRunsAlone) {
  GraphLock lock;
  lock.require(true);
  std::atomic<int> inside = 0;
  std::atomic<int> crowded = 0;
  const auto call = [&](Use use) {
    for (int i = 0; i < 300; ++i) {
      const GraphLock::Turn turn(lock, use, kEndless);
      ++inside;
      std::this_thread::yield();
      crowded += use == Use::change && inside > 1 ? 1 : 0;
      --inside;
    }
  };
  {
    std::vector<std::jthread> threads;
    for (const Use use : {Use::change, Use::change, Use::launch, Use::launch}) threads.emplace_back(call, use);
  }
  EXPECT_EQ(crowded, 0);
}

/// Whether a second thread's call ends while the first is still inside its own.
bool overtakes(GraphLock& lock, Use first, Use second, std::chrono::milliseconds patience) {
  std::optional<GraphLock::Turn> held(std::in_place, lock, first);
  auto other = std::async(std::launch::async, [&] { const GraphLock::Turn turn(lock, second, patience); });
  const bool ended = other.wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  held.reset();
  return ended;
}

TEST(GraphLock, NeverMakesAProgramHang) {
  GraphLock lock;
  EXPECT_TRUE(overtakes(lock, Use::change, Use::change, kEndless));
  lock.require(true);
  EXPECT_TRUE(overtakes(lock, Use::launch, Use::launch, kEndless));
  EXPECT_TRUE(overtakes(lock, Use::change, Use::none, kEndless));
  EXPECT_TRUE(overtakes(lock, Use::launch, Use::change, std::chrono::milliseconds(5)));
}

}  // namespace
}  // namespace gpuwhy::trace
