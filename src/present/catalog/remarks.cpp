// What is said beside the findings.
#include "present/catalog/catalog.hpp"

namespace gpuwhy {

std::span<const CatalogEntry> remark_entries() {
  static constexpr CatalogEntry kEntries[] = {
      // What limits a GPU that is kept busy.
      {"kernels",
       "[{?spread}spread over many kernels, led by|mostly in] {first} ({first_share})[ and {second} ({second_share})]"},
      {"limit.tensor-cores", "The tensor cores limit it ({active_pct}% active)[, {@kernels}]."},
      {"limit.memory", "Memory bandwidth limits it ({active_pct}% used)[, {@kernels}]."},
      {"limit.fp32", "FP32 arithmetic limits it ({active_pct}% active)[, {@kernels}]."},
      {"limit.fp64", "FP64 arithmetic limits it ({active_pct}% active)[, {@kernels}]."},
      {"limit.fp16", "FP16 arithmetic limits it ({active_pct}% active)[, {@kernels}]."},
      {"limit.integer", "Integer arithmetic limits it ({active_pct}% active)[, {@kernels}]."},
      {"limit.operators", "Its operators reach {share} of the speed that their FLOPs and bytes allow."},
      {"limit.none",
       "No one unit is saturated (tensor cores {tensor_pct}%, memory bandwidth {memory_pct}%).[ Its time is "
       "{@kernels}.]"},
      {"limit.unmeasured", "Its time is [{@kernels}|in kernels with no names]."},
      {"limit.by-names", "By the kernels' names, {share} of their time is on the tensor cores[, {@kernels}]."},
      {"limit.power", "It is at its power limit {share} of the time, which holds the clock at {clock_mhz} MHz."},

      // What a trace cannot show.
      {"annotation", "NVTX ranges"},
      {"unknown.queued",
       "In much of the idle time, work had been launched and did not start. The host is not to blame: another process "
       "had the GPU, or the work waited for something that this trace lacks."},
      {"unknown.lost-work",
       "The trace has lost some of the GPU's work, which may have run in much of the time that looks idle."},
      {"unknown.no-samples",
       "Much of the idle time has no known cause, since this recording has no samples of the host. `gpuwhy run` takes "
       "them."},
      {"unknown.unnamed",
       "Much of the idle time has no known cause. `gpuwhy report --all` lists the longest gaps; {@annotation} would "
       "name them."},
      {"unknown-gpu",
       "Kernels with few blocks or plain FP32 products take {share} of the time. Whether they waste this GPU is "
       "unknown, since the file does not say which GPU it is. `gpuwhy run` records that."},
      {"graphs.estimated",
       "Tracing slowed the CUDA graphs, and none was launched untraced, so their own time is an estimate."},
      {"graphs.whole", "CUDA graphs take {share} of the GPU's time and were traced whole, which hides their kernels."},
      {"managed-memory",
       "The program uses managed memory (up to {largest} a block). Its pages may be migrating inside kernels, which "
       "counts here as busy time; cudaMemPrefetchAsync moves them ahead."},

      // Memory and CPU.
      {"memory.parts",
       "[{weights} of weights, ][{optimizer} of optimizer state, ][{gradients} of gradients, ][{activations} of "
       "activations, ]{other} of other tensors"},
      {"memory.live",
       "live tensors peak at {peak}[{?sampled} or more][: {@memory.parts}].[ {@allocator} reserves {reserved}[ of the "
       "{capacity} that it [{?limited}is allowed|could]][, and {outside} lie outside it].]{@batch-fits}"},
      {"allocator", "The framework"},
      {"batch-fits",
       "[ A batch about {batch_factor:.1f} times as large should fit.|{?memory_is_full} No larger batch fits.]"},
      {"batch-may-fit", "[{?batch_factor}{@batch-fits}|{?memory_is_full}{@batch-fits}| Whether one fits is unknown.]"},
      {"memory.attached-late",
       "Recording began after CUDA had started, so earlier allocations were not seen and the exact peak is unknown."},
      {"memory.lower-bound", "Not every allocation was seen, so the peak is a lower bound."},
      {"memory.live-peak",
       "[{counted_by}|The framework]'s own peak of live tensors is {peak}[{?earlier}, reached before the recording]."},
      {"memory.reserved", "That is reserved by the framework, which may need less."},
      {"cpu.spinning",
       "For {share} of the time that thread only spins, as CUDA does while it waits for the GPU: the CPU is not the "
       "bottleneck then."},
      {"cpu.wsl",
       "WSL has no GPU share to raise: a program can use the whole card. What it adds is a slower launch, a limit on "
       "pinned memory, slow files under /mnt, and the CPUs and memory that .wslconfig allows."},

      // NVLink.
      {"links", "[{active} of {links} links|{links:link/links}][, {capacity} each way]"},
      {"nvlink.absent", "NVLink is absent."},
      {"nvlink.inactive", "NVLink is not connected: none of the GPU's {links:link/links} is up."},
      {"nvlink.unknown", "NVLink is present ({@links}), but its traffic was not measured."},
      {"nvlink.unused", "NVLink is present ({@links}) but unused."},
      {"nvlink.used", "NVLink is used ({@links}): {out} out and {in} in on average, and up to {peak}."},
      {"nvlink.errors", "The links counted {errors:error/errors}."},
      {"nvlink.bypassed", "Traffic between GPUs that it joins crosses PCIe instead."},

      // Notices.
      {"recorded", "{text}"},
      {"launched-nothing", "[{^processes}|The job] launched no kernel during the capture, so there is no trace of it."},
      {"no-end", "The file has no end: it is still being written, was cut short, or its recorder was killed."},
      {"fault", "{gpu}: {event}, [{times} times, first ]at {second:.1f} s."},
      {"kernels-untimed",
       "Kernels were launched, but {cupti} (version {version}) timed none. It may be too old for this GPU."},
      {"damaged-file", "{file}[ ({ranks})] is damaged, and was read in part"},
      {"unmatched-collectives",
       "No collective of {ranks} ends with another rank's, so waiting cannot be told from transfer there. The traces "
       "may cover different steps."},
      {"latest-run",
       "This is the latest run, and leaves out {files:file/files} of other jobs or of earlier attempts. `gpuwhy fleet` "
       "reports on all."},

      // What makes a comparison less than fair.
      {"diff.no-trace", "[{side} has no|Neither has a] trace of GPU work, so only samples compare."},
      {"diff.no-steps",
       "[{side} has no|Neither has a] repeating step, so all of each trace is compared. That is fair if both did the "
       "same work."},
      {"diff.no-like-steps",
       "No phase has steps in both A and B, so all of each trace is compared. That is fair if both did the same work."},
      {"diff.windows",
       "{share} of {side}'s steps were traced, and the others are taken to be like them, but for the stalls that "
       "samples show."},
      {"diff.not-reached", "B ran fewer steps and has no {phase}, so that phase is left out."},
      {"diff.untimed", "The check needs a trace of GPU work in both files."},
      {"diff.failed", "B failed and has no {phase}, so it may not have done all that A did."},
      {"diff.split-step",
       "A and B ran about as many operations, but in steps of {a} and of {b}, which do not compare. Mark the steps "
       "with gpuwhy.step or NVTX."},
      {"diff.other-gpu", "A ran on {a}, and B on {b}."},
      {"diff.other-step",
       "A step has {a} operations in A and {b} in B. If it is not the same work in both, mark the steps with "
       "gpuwhy.step or NVTX."},
      {"diff.gpu-count", "A used {a:GPU/GPUs} and B {b}. Those with no partner are left out."},
      {"diff.loss", "{side} is not whole: {loss}."},
      {"diff.other-tool", "A is from {a} and B from {b}, and each tool slows a program in its own way."},
  };
  return kEntries;
}

}  // namespace gpuwhy
