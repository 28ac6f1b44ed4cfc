// What the text and the HTML report both say. A sentence is empty where there is nothing to say.
#pragma once

#include <string>
#include <vector>

#include "analyze/diagnosis.hpp"

namespace gpuwhy {

/// In place of the command of a process that only the driver knows.
constexpr const char* kUnmatchedProcess = "(a PID of another namespace)";

/// Of a machine's GPUs, those that the program worked on or that a finding is about; failing that, all.
std::vector<const DeviceReport*> devices_in_use(const Diagnosis& diagnosis);

std::string time_of(Nanos time);                                                     ///< "1.25 ms"
std::string device_name(const Recording& recording, DeviceId device);                ///< "GPU 0"
std::string how_busy(const DeviceReport& report);                                    ///< "busy 23% of 61.2 s"
std::string after_start_up(const Recording& recording, const DeviceReport& report);  ///< "after 8.1 s of start-up"
std::string gap_place(const Recording& recording, const Gap& gap);                   ///< "input at train.py:41 in f"

/// For a traced GPU with no finding.
std::string all_clear(const Diagnosis& diagnosis, const DeviceReport& report);

/// The remarks on the GPUs in use, each said once. Where there are several GPUs, each names those that it concerns.
std::vector<std::string> device_remarks(const Recording& recording, const Diagnosis& diagnosis);

struct Cost {
  Reading traced_share;
  Reading overhead;  ///< The estimated share by which tracing slowed the steady part.
};
Cost cost_of_tracing(const TraceSummary& trace);

std::string tracing_sentences(const Recording& recording, const TraceSummary& trace);
std::string steps_sentences(const Recording& recording, const Steps& steps);
std::string cpu_sentences(const Recording& recording, const ProcessReport& report);
std::string losses_sentence(const std::map<std::string, Reading>& lost);

/// For a program that did not simply succeed.
std::string ending_sentence(const Recording& recording);

}  // namespace gpuwhy
