// Phases, steps and one-time findings, on simulated programs whose every time is known.
#include <gmock/gmock.h>

#include "analyze/analyzer.hpp"
#include "simulation.hpp"

namespace gpuwhy {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr Nanos kMs = kMillisecond;

class JobPhases : public testing::Test {
 protected:
  JobPhases() { program_.recording().add_fact(FactKey::trace, "full"); }

  /// A line of the script, at its top level or in a function that `caller` calls.
  StackId line(uint32_t number, std::string_view function = "<module>", StackId caller = {}) {
    return program_.frame(number, "/home/me/job.py", function, caller);
  }
  StackId library(const std::string& file, std::string_view function, StackId caller) {
    return program_.frame(1, "/env/site-packages/" + file, function, caller);
  }
  StackId model(StackId caller) { return library("torch/nn/modules/module.py", "_call_impl", caller); }

  void host(Nanos length, StackId stack, ThreadState state = ThreadState::running) {
    program_.host(length, state, stack);
  }

  /// The host stays at that line for as long as the kernel runs.
  void run(std::string_view kernel, Nanos length, StackId stack) {
    program_.call_from(stack);
    program_.launch(kernel, length);
    host(length, stack);
  }

  /// Ten layers between an embedding and a head: 12 ms.
  void forward(StackId caller) {
    run("embed", kMs, line(2, "forward", model(caller)));
    for (int layer = 0; layer < 10; ++layer) {
      run("attend", kMs / 2, line(3, "forward", model(caller)));
      run("mix", kMs / 2, line(3, "forward", model(caller)));
    }
    run("head", kMs, line(4, "forward", model(caller)));
  }

  /// 20 ms for each batch, and 2 ms for the update.
  void train_step(std::string_view function, StackId caller, int batches = 1) {
    for (int batch = 0; batch < batches; ++batch) {
      forward(line(11, function, caller));
      run("gradient", 8 * kMs, library("torch/autograd/__init__.py", "backward", line(12, function, caller)));
    }
    run("update", 2 * kMs, library("torch/optim/adam.py", "_fused_adam", line(13, function, caller)));
  }

  const Diagnosis& finish() { return diagnosis_ = diagnose(program_.finish()); }

  const Phase& phase(std::string_view name) const {
    const auto found = std::ranges::find(diagnosis_.phases, name, &Phase::name);
    if (found == diagnosis_.phases.end()) throw std::runtime_error("no phase " + std::string(name));
    return *found;
  }

  std::vector<std::string> steady_names() const {
    std::vector<std::string> names;
    for (const Phase& each : diagnosis_.phases) {
      if (each.steady) names.push_back(each.name);
    }
    return names;
  }

  Simulation program_;
  Diagnosis diagnosis_;
};

TEST_F(JobPhases, FunctionsNameThemAndATimerIsLookedThrough) {
  const auto timed = [&](uint32_t from) {
    const Frame frame{.function = program_.recording().strings.intern("timed"),
                      .file = program_.recording().strings.intern("/home/me/job.py"),
                      .line = 50,
                      .source = program_.recording().strings.intern("return f()"),
                      .language = Language::python,
                      .user = true};
    return program_.frame(frame, line(from));
  };
  host(1500 * kMs, line(20, "prepare", timed(60)));
  for (int epoch = 0; epoch < 4; ++epoch) {
    for (int step = 0; step < 20; ++step) train_step("one_epoch", timed(61));
    for (int batch = 0; batch < 15; ++batch) forward(line(30, "score", timed(62)));
  }
  host(300 * kMs, line(40, "plot", timed(63)));
  const Diagnosis& diagnosis = finish();

  EXPECT_THAT(steady_names(), ElementsAre("one_epoch", "score"));
  EXPECT_EQ(phase("one_epoch").kind, PhaseKind::train);
  EXPECT_EQ(phase("score").kind, PhaseKind::evaluate);
  EXPECT_EQ(phase("prepare").kind, PhaseKind::setup);
  EXPECT_EQ(phase("plot").where.function, "plot");
  EXPECT_EQ(phase("score").time.intervals().size(), 4U);
  EXPECT_NEAR(phase("one_epoch").time.length(), 80 * 22 * kMs, 20 * kMs);
  EXPECT_NEAR(phase("score").time.length(), 60 * 12 * kMs, 20 * kMs);
  EXPECT_NEAR(phase("score").steps->median_ns, 12 * kMs, 250 * kMicrosecond);
  EXPECT_NEAR(diagnosis.devices[0].trace->steps->median_ns, 22 * kMs, 250 * kMicrosecond);
  Nanos covered = 0;
  for (const Phase& each : diagnosis.phases) covered += each.time.length();
  EXPECT_EQ(covered, program_.recording().extent().length());
  ASSERT_EQ(diagnosis.once.size(), 1U);
  EXPECT_EQ(diagnosis.once[0].phase, "prepare");
  EXPECT_NEAR(*diagnosis.once[0].saving_ns, 1500 * kMs, 5 * kMs);
}

TEST_F(JobPhases, AStepIsOneUpdateHoweverManyBatchesItAccumulates) {
  for (int step = 0; step < 6; ++step) train_step("<module>", {}, 64);
  EXPECT_NEAR(finish().devices[0].trace->steps->median_ns, 1282 * kMs, 12 * kMs);
  EXPECT_THAT(steady_names(), ElementsAre("train"));
}

TEST_F(JobPhases, HostWorkThatComesOnceInEachLongStepIsPartOfIt) {
  for (int step = 0; step < 12; ++step) {
    host(200 * kMs, line(20, "augment", line(10)));
    train_step("<module>", {}, 8);
  }
  const Diagnosis& diagnosis = finish();
  EXPECT_THAT(steady_names(), ElementsAre("train"));
  const Steps& steps = *diagnosis.devices[0].trace->steps;
  EXPECT_NEAR(steps.median_ns, 362 * kMs, 4 * kMs);
  EXPECT_NEAR(steps.busy_ns, 162 * kMs, 10 * kMs);
  EXPECT_NEAR(steps.idle_ns.at(Cause::host_compute), 200 * kMs, 15 * kMs);
}

TEST_F(JobPhases, ForwardPassesWithNoBackwardAreEvaluationEvenFromTheSameLines) {
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int step = 0; step < 20; ++step) {
      run("gather", kMs, line(10));
      train_step("<module>", {});
    }
    for (int batch = 0; batch < 30; ++batch) {
      run("gather", kMs, line(10));
      forward(line(11));
    }
  }
  finish();
  EXPECT_THAT(steady_names(), ElementsAre("train", "evaluate"));
  EXPECT_NEAR(phase("evaluate").time.length(), 90 * 13 * kMs, 20 * kMs);
  EXPECT_NEAR(phase("evaluate").steps->median_ns, 13 * kMs, 500 * kMicrosecond);
}

TEST_F(JobPhases, ATimeStepHoldsItsSolverHoweverManyIterationsThatTakes) {
  for (int step = 0; step < 101; ++step) {
    run("heat", kMs, line(10));
    for (int sweep = 0; sweep < 3 + (step * step % 7); ++sweep) {
      run("relax", kMs, line(12));
      run("residual", kMs, line(13));
    }
  }
  EXPECT_NEAR(finish().devices[0].trace->steps->count(), 100, 2);
}

TEST_F(JobPhases, ManyShortLoopsWithOneFaultStillGetAFinding) {
  for (int kernel = 0; kernel < 80; ++kernel) {
    for (int i = 0; i < 200; ++i) program_.launch("tiny " + std::to_string(kernel), kMicrosecond);
  }
  const Diagnosis& diagnosis = finish();
  EXPECT_LE(steady_names().size(), 7U);
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  EXPECT_EQ(diagnosis.findings[0].cause, Cause::launch_bound);
  EXPECT_GT(*diagnosis.findings[0].saving, 0.5);
}

TEST_F(JobPhases, ALibrarysLoopHasOneStepForEachCallOfTheModelWhateverItsKernels) {
  const StackId loop = library("transformers/trainer.py", "evaluation_loop", line(10));
  for (int batch = 0; batch < 21; ++batch) {
    const std::string shape = std::to_string(batch * batch % 5);
    run("upload", kMs, loop);
    for (int layer = 0; layer < 30; ++layer) {
      run("attend " + shape, kMs, library("torch/nn/functional.py", "attend", model(loop)));
      run("mix", kMs, library("torch/nn/functional.py", "linear", model(loop)));
    }
  }
  EXPECT_NEAR(finish().devices[0].trace->steps->median_ns, 61 * kMs, kMs);
}

TEST_F(JobPhases, OneCallOfAModelIsNoLoop) {
  forward(line(10));
  EXPECT_FALSE(finish().devices[0].trace->steps.has_value());
}

TEST_F(JobPhases, ACheckpointIsOneFindingWhateverItDoes) {
  const StackId saving = library("torch/serialization.py", "save", line(15));
  for (int step = 1; step <= 80; ++step) {
    train_step("<module>", {});
    if (step % 20 != 0) continue;
    program_.call_from(saving);
    program_.copy(Direction::to_host, 2.5e9);
    program_.synchronize();
    host(100 * kMs, saving);
    host(150 * kMs, saving, ThreadState::file_write);
  }
  const Diagnosis& diagnosis = finish();
  EXPECT_THAT(diagnosis.notes, IsEmpty());
  ASSERT_EQ(diagnosis.findings.size(), 1U);
  const Finding& finding = diagnosis.findings[0];
  EXPECT_EQ(finding.cause, Cause::host_wait);
  EXPECT_EQ(finding.phase, "checkpoint");
  EXPECT_EQ(finding.where.line, 15U);
  EXPECT_EQ(finding.remedy.name, "save-in-background");
  EXPECT_NEAR(*finding.saving, 300.0 / 740, 0.02);
  EXPECT_NEAR(finding.evidence[0].find("period")->number, 740 * kMs, 10 * kMs);
  EXPECT_EQ(diagnosis.devices[0].trace->steps->slow, 0U);
}

TEST_F(JobPhases, EachHasItsOwnFindings) {
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int step = 0; step < 20; ++step) {
      program_.synchronize();
      host(20 * kMs, line(10, "train", line(60)));
      train_step("train", line(60));
    }
    for (int batch = 0; batch < 10; ++batch) {
      forward(line(30, "validate", line(61)));
      host(30 * kMs, line(31, "validate", line(61)));
      program_.synchronize();
    }
  }
  std::vector<std::tuple<std::string, uint32_t, long>> found;
  for (const Finding& finding : finish().findings)
    found.emplace_back(finding.phase, finding.where.line, std::lround(*finding.saving * 10));
  EXPECT_THAT(found, UnorderedElementsAre(std::tuple("train", 10U, 3), std::tuple("validate", 31U, 2)));
}

TEST_F(JobPhases, CompilingOnceInMidRunIsNoPartOfTheSteadyTime) {
  const StackId compiler = library("torch/_dynamo/convert_frame.py", "_compile", model(line(30, "validate", line(61))));
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int step = 0; step < 20; ++step) train_step("train", line(60));
    if (epoch == 0) host(2000 * kMs, library("torch/_inductor/compile_fx.py", "fx_codegen_and_compile", compiler));
    for (int batch = 0; batch < 10; ++batch) forward(line(30, "validate", line(61)));
  }
  const Diagnosis& diagnosis = finish();
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  EXPECT_LT(diagnosis.devices[0].trace->steady_ns, 1700 * kMs);
  EXPECT_EQ(phase("compile in validate").where.function, "validate");
  EXPECT_NEAR(phase("compile in validate").time.length(), 2000 * kMs, 5 * kMs);
  ASSERT_EQ(diagnosis.once.size(), 1U);
  EXPECT_EQ(diagnosis.once[0].remedy.name, "keep-compile-cache");
}

TEST_F(JobPhases, SlowWeightsAndAGpuThatIsHeldAtTheEndAreFoundOnce) {
  const StackId loading = library("transformers/modeling_utils.py", "from_pretrained", line(5));
  for (int tensor = 0; tensor < 40; ++tensor) {
    host(100 * kMs, loading, ThreadState::file_read);
    program_.call_from(loading);
    program_.copy(Direction::to_device, 25e6);
  }
  for (int step = 0; step < 20; ++step) train_step("<module>", {});
  host(2000 * kMs, line(40, "upload", line(63)), ThreadState::network);
  const Diagnosis& diagnosis = finish();
  EXPECT_THAT(diagnosis.findings, IsEmpty());
  ASSERT_EQ(diagnosis.once.size(), 2U);
  EXPECT_EQ(diagnosis.once[0].remedy.name, "load-weights-faster");
  EXPECT_EQ(diagnosis.once[0].where.line, 5U);
  EXPECT_NEAR(*diagnosis.once[0].saving_ns, 3500 * kMs, 50 * kMs);
  EXPECT_EQ(diagnosis.once[1].cause, Cause::gpu_unused);
  EXPECT_EQ(diagnosis.once[1].where.function, "upload");
}

TEST_F(JobPhases, ARangeNamesAPhaseAndMarksDecideItsSteps) {
  const auto mark = [&](Nanos start, std::string_view name, RangeKind kind) {
    Recording& recording = program_.recording();
    recording.ranges.push_back(
        {start, program_.now(), recording.strings.intern(name), {}, recording.processes.ids()[0], 1, kind});
  };
  const Nanos start = program_.now();
  for (int step = 0; step < 10; ++step) {
    const Nanos began = program_.now();
    for (int turn = 0; turn < 3; ++turn) forward(line(30));
    mark(began, "step", RangeKind::step);
  }
  mark(start, "rollout", RangeKind::range);
  finish();
  EXPECT_NEAR(phase("rollout").steps->median_ns, 36 * kMs, kMs);
}

TEST_F(JobPhases, AnImportGoesOnThroughStacksThatAreTooDeepOrCouldNotBeRead) {
  const auto importing = [&](StackId caller) {
    return library("lightning/__init__.py", "<module>",
                   program_.frame(1, "<frozen importlib._bootstrap>", "_find_and_load", caller));
  };
  host(1000 * kMs, importing(line(1)));
  host(50 * kMs, StackId::none);
  host(1000 * kMs, importing(StackId::none));
  host(200 * kMs, importing(line(1)));
  for (int step = 0; step < 40; ++step) train_step("train", line(60));
  finish();
  EXPECT_NEAR(phase("import").time.length(), 2250 * kMs, 20 * kMs);
}

TEST_F(JobPhases, StepsThatRanMoreSlowlyBetweenWindowsCount) {
  for (int step = 0; step < 200; ++step) train_step("train", line(60));
  const Nanos gap = program_.now();
  host(20 * kSecond, model(line(11, "train", line(60))));
  const Nanos back = program_.now();
  for (int step = 0; step < 20; ++step) train_step("train", line(60));
  program_.finish();
  Recording& recording = program_.recording();
  const auto whole = recording.traced.rows().front();
  recording.traced = {};
  recording.traced.add({0, gap, whole.process});
  recording.traced.add({back, whole.end, whole.process});

  const auto step_with = [&](double percent_between) {
    recording.samples.clear();
    for (Nanos time = 0; time < whole.end; time += 100 * kMs) {
      recording.samples.push_back({.time = time,
                                   .device = recording.devices.ids().front(),
                                   .utilization_pct = time > gap && time < back ? percent_between : 100});
    }
    diagnosis_ = diagnose(recording);
    return phase("train").steps.value_or(Steps()).median_ns;
  };
  EXPECT_NEAR(step_with(98), 22 * kMs, kMs);
  EXPECT_NEAR(step_with(50), 44 * kMs, kMs);
}

}  // namespace
}  // namespace gpuwhy
