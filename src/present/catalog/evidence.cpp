// What each finding says of its cause.
#include "present/catalog/catalog.hpp"

namespace gpuwhy {

std::span<const CatalogEntry> evidence_entries() {
  static constexpr CatalogEntry kEntries[] = {
      {"how-long",
       "[{?at_most}up to {idle}|{idle_per_step} of [{?mean}the mean step's {step}|each {step} step]|[about "
       "{idle_each}, {times} "
       "times|{?once}{idle_each}, once|{idle}][ (and "
       "{rest} in shorter pauses)]]"},
      {"how-often", "[{per_step} in each step|{count} in all]"},
      {"by-samples",
       "That is from samples alone, by which it costs at least {least}. A trace would add the exact saving, the steps "
       "and what limits the busy time[: gpuwhy capture {pid}|{?switched_off}: leave out --trace off]."},
      {"inside", "Of the time at that line, {share} is in {function}[ and {next_share} in {next_function}]."},

      // The host is late.
      {"input",
       "It idles for {@how-long} while the next batch is loaded.[ The feeding thread loads it itself, mostly "
       "{own_state}.| Its {workers:worker/workers} lack CPU: they wait for one {queued} of the time[, at "
       "{workers_line}].| It has {workers:worker/workers}, [mostly {state}|busy computing][, at {workers_line}].][ The "
       "loop waits at {waiting_line}.]",
       "The GPU waits for data."},
      {"input.restarts",
       "It idles for {@how-long} while the next batch is loaded. The loader starts its {workers:worker/workers} anew "
       "{starts} times[, and starting and stopping them takes {managing} of that wait].",
       "The GPU waits for data."},
      {"input.idle-workers",
       "It idles for {@how-long} while the next batch is loaded, though the loader's {workers:worker is/workers are} "
       "mostly idle.",
       "The GPU waits for data."},
      {"compile", "After start-up, the GPU idles for {@how-long} while code is traced, compiled or tuned.",
       "Code is compiled again and again."},
      {"compile.plans",
       "After start-up, the GPU idles for {@how-long} while a library prepares kernels for a shape that it has not "
       "met.[ It also times candidates: {trial_kernels} launches, which run for {trials}.]",
       "A library plans again for each new shape."},
      {"compile.loading", "After start-up, [{call}|the driver] keeps loading new code: {@how-often}.",
       "Code is compiled again and again."},
      {"host-compute", "It idles for {@how-long} while the thread that feeds it computes.",
       "The GPU waits for code on the CPU."},
      {"host-compute.garbage", "It idles for {@how-long} during collections.",
       "The GPU waits for Python's garbage collector."},
      {"host-wait",
       "It idles for {@how-long} while the thread that feeds it is {state}.[ Thread {holder} holds it[, at "
       "{holder_line}].]",
       "The GPU waits for a thread that is itself waiting."},
      {"checkpoint",
       "Saving takes {each}[, {times} times, once in every {period}], and the loop stands still meanwhile.",
       "The GPU waits for checkpoints."},
      {"cpu-starved",
       "It is ready to run and kept waiting {queued} of the time.[ The process uses {cores:.1f} cores[, and its "
       "[{?by_quota}container's quota|affinity] allows it {allowed:.3g}].]",
       "The thread that feeds the GPU cannot get a CPU."},
      {"launch-bound",
       "[The host launches one every {spacing}, and the GPU runs it in {duration}; {late} find the GPU idle.|They are "
       "so short that the GPU's own step from one to the next adds up.]",
       "Kernels end faster than they are launched."},
      {"launch-bound.outside-graph",
       "Part of the work is a CUDA graph already. For each launch of one, the host makes {outside} more outside it[, "
       "one every {spacing}].",
       "Kernels end faster than they are launched."},
      {"no-work", "For {share} of the time it has nothing to do, which is no fault.",
       "The program waits for requests."},
      {"untraced-stalls",
       "Between the traced windows, samples show {stalls:stall/stalls} of about {each}, in which the feeding thread's "
       "time counts as {cause}.",
       "The GPU stalls now and then."},

      // A call holds the host.
      {"sync",
       "[{?reads}Reading a value back|Waiting][ ({call})] drains the queue {times} times, and the GPU idles for about "
       "{idle_each} each time until it is refilled.",
       "The host keeps waiting for the GPU, and then the GPU for the host."},
      {"launch-blocking",
       "[{?seen}CUDA_LAUNCH_BLOCKING=1 is set|Launches behave as under CUDA_LAUNCH_BLOCKING=1], so the host never gets "
       "ahead of the GPU: {launches} launches blocked.",
       "Every launch waits for its kernel to end."},
      {"alloc",
       "The GPU idles during {call} and the allocations that follow: {@how-often}. A free also waits for all queued "
       "work.",
       "Memory is allocated and freed in the loop."},
      {"alloc.growing", "The GPU idles during allocations, {@how-often}, and nothing is freed.",
       "Memory is allocated in the loop."},
      {"pageable-copy",
       "A copy of {size} [{?upload}to|from] the GPU takes {duration}, at {rate}, and blocks the host; from pinned "
       "memory, about {assumed_rate} is assumed.",
       "Copies go through pageable memory."},
      {"small-copies",
       "Copies of about {size}, {@how-often}, cost far more to issue than to carry; as one, {assumed_rate} is assumed.",
       "Data moves in many small copies."},
      {"shared-gpu",
       "The driver lists {others:other process/other processes} on this GPU. {interrupted:kernel was/kernels were} "
       "held up in mid-run, and launched work waits {waiting} of the time.",
       "Another process takes the GPU's time."},

      // The GPU is busy to little effect.
      {"transfer-bound",
       "Copies such as {size} {direction} at {rate} take {share} of the time, largely with no kernel beside them. The "
       "saving assumes that they are hidden or avoided.",
       "The GPU waits for copies."},
      {"transfer-bound.only-copies",
       "Copies such as {size} {direction} at {rate} take {share} of the time, and no kernel waits for them.",
       "The GPU only copies."},
      {"small-grid",
       "[{kernel}|A kernel] runs for {duration} with {blocks:block/blocks} on {multiprocessors} multiprocessors. The "
       "saving assumes that its work can be spread over all.",
       "Long kernels leave most of the GPU empty."},
      {"in-module", "[, [{?mostly}mostly|most of all] in [{module_type} at ]{module}]"},
      {"no-tensor-cores",
       "Such kernels, as {kernel}, take {share} of the time, [and the tensor cores are {active_pct}% active|to judge "
       "by their names]. In {dtype} they could run {speedup:.2g} times as fast.",
       "Matrix products or convolutions run without the tensor cores."},
      {"unfused",
       "Chains of about {length} such kernels take {share} of the time{@in-module}. The saving assumes one kernel for "
       "each chain.",
       "Elementwise kernels and casts pass over the same tensors again and again."},
      {"attention",
       "The kernels that write and read [matrices of {rows} by {columns} scores, {size} a layer,|the scores] take "
       "{share} "
       "of the time{@in-module}.",
       "Attention writes its scores to memory."},
      {"attention.old-kernel",
       "The memory-efficient kernel takes {share} of the time{@in-module}. FlashAttention takes about half as long.",
       "Attention runs a slower kernel than this GPU has."},
      {"layout",
       "Transposes take {transposing} of the time[, and the slower NCHW kernels of batch norm and pooling {slower}].",
       "Tensors are transposed around the convolutions."},
      {"misaligned",
       "Products whose rows [have {dimension:.0f} elements, and so |]are not aligned to 16 bytes take {share} of the "
       "time{@in-module}. They run {kernel}.",
       "An odd dimension sends matrix products to slow kernels."},
      {"fp64",
       "Such kernels, as {kernel}, take {share} of the time. [{?promoted}A double-precision operand promotes data that "
       "had less.|{?narrowed}Their results are cast down again in every step.|The program's own code never names it.]",
       "Kernels compute in double precision, which nothing asked for."},
      {"optimizer", "Its {passes} passes take {share} of the time, where a fused update needs one.",
       "The optimizer passes over the weights many times."},
      {"recomputing",
       "That takes {share} of the time.[ Keeping them would take about {needed}[, and {free} are free].]"},
      {"recompute", "{@recomputing}", "Activations are computed twice, although [{fitting} of them|they] would fit."},
      {"recompute.unknown-memory", "{@recomputing} The recording does not tell whether they would fit.",
       "Activations are computed twice."},
      {"slow-kernel",
       "[{kernel}|It][, for {operator},] takes {share} of the time{@in-module}.[ It reaches {of_limit} of the speed "
       "that its "
       "FLOPs and bytes allow.][ The GPU uses {memory_pct}% of its memory's bandwidth and {arithmetic_pct}% of its "
       "busiest "
       "arithmetic unit[, at {occupancy_pct}% occupancy].]",
       "One kernel takes much of the time, with no unit of the GPU near its limit."},
      {"page-faults",
       "[Kernels[ such as {kernel}] wait for pages during {stalled} of the time[, and the GPU idles for {idle} while "
       "the host does]|The GPU idles for {idle} of the time while the host waits for pages].[ The GPU faults "
       "{faults:time/times}.][ {moved} move to the GPU on demand[, and {returned} back].] The saving assumes that "
       "prefetches move them at {assumed_rate}.",
       "Managed memory migrates page by page."},

      // The machine holds it back.
      {"throttled",
       "The driver gives {reason} for {time}, {share} of the time under load. The clock is then {clock_mhz} MHz[, "
       "{below} below [{?compared}the usual|its highest of] {full_mhz}][, with a limit of {limit_w} W in place of "
       "{default_w}][, at up to {celsius} °C].[{?replayed} The saving assumes that kernels speed up with the clock.]"},
      {"throttle", "{@throttled}", "The GPU's clock is held down by {reason_words}."},
      {"throttle.lowered-limit", "{@throttled}", "A lowered power limit holds the GPU's clock down."},
      {"throttle.power-limit", "{@throttled}", "The GPU runs at its power limit."},
      {"numa",
       "The GPU is on node {node}; [{far_threads} of the bytes are copied by a thread on another[, and "
       "{?far_memory}]][{far_memory} of the pinned memory lies on another]. A copy of {size} moves at {rate}[ (from "
       "{slowest} to {fastest})][, against {near_rate} from the GPU's node|; from the GPU's node, {assumed_rate} is "
       "assumed].",
       "Copies cross to another NUMA node."},
      {"slow-link.pcie",
       "Under load it runs at generation {generation} x{width} ({rate}), and could at {best_generation} x{best_width} "
       "({best_rate}).[ Copies that fill it take {share} of the time.]",
       "The PCIe link runs below its ability."},
      {"slow-link.nvlink",
       "[Peer copies of {size} move at {rate}[{?staged} through the host] and take {share} of the time, and NVLink's "
       "counters do not show them.[ Over NVLink, {assumed_rate} is assumed.]|Collectives take {share} of the time, and "
       "NVLink's counters do not move.]",
       "Traffic between GPUs crosses PCIe, though NVLink joins them."},
      {"slow-link.untraced",
       "PCIe carries {out} out and {in} in, and is busy both ways on {peer} too. Only a trace can tell whether that is "
       "traffic between them.",
       "NVLink is unused while PCIe is busy."},

      // Streams take turns.
      {"turns", "Streams take turns instead of overlapping."},
      {"turns.share", "That holds at {share} of {changes} changes of stream."},
      {"streams.default-stream",
       "[{call}|A call] uses the legacy default stream, which waits for every blocking stream and holds them all up. "
       "{@turns.share}",
       "{@turns}"},
      {"streams.event",
       "Each task waits for an event that the task before it records in another stream ({call}). {@turns.share}",
       "{@turns}"},
      {"streams.sync", "The host waits in {call} after each task, before it queues the next. {@turns.share}",
       "{@turns}"},
      {"streams.allocation", "{call} between the tasks waits for all queued work. {@turns.share}", "{@turns}"},
      {"streams.queue",
       "Different streams share a hardware queue, so one's {call} stands behind the other's. {@turns.share}",
       "{@turns}"},
      {"streams.pageable",
       "{call} with pageable memory blocks the host, so the next task is queued too late. {@turns.share}", "{@turns}"},
      {"streams.blocking-launch", "{call} blocks the host until its kernel has ended. {@turns.share}", "{@turns}"},
      {"streams.copy-engine",
       "[{?one_engine}This GPU has one copy engine|Copies in one direction share an engine and the link], so each "
       "{call} waits for the one before, which is no fault. {@turns.share}",
       "{@turns}"},
      {"streams.full", "Each kernel fills the GPU, so the next {call} finds no room, which is no fault. {@turns.share}",
       "{@turns}"},
      {"streams.late", "The host calls {call} only after the task before has ended. {@turns.share}", "{@turns}"},

      // Several ranks.
      {"comm",
       "[{?typical}A typical rank|{^rank}] spends {exposed} of the time in collectives [{?on_host}on the host, with no "
       "work on its GPU|with no other kernel beside them].[ Of the whole time, {transfer} is "
       "transfer[{?ranks_missing}, or waiting for a missing rank,] and {waiting} is waiting for a later rank[; "
       "{unmatched} is in collectives with no match].|{?alone} One rank cannot show how much of that is waiting for "
       "the others: report on all their files together.][ The straggler accounts for {straggling}.]",
       "The GPU waits for communication between ranks."},
      {"straggler",
       "[{?typical}A typical rank|{^other}] waits for {other_waiting} of the time, and {rank} for {waiting}.",
       "The other [{?many}ranks wait|rank waits] for {rank}[ on {host}]."},
      {"straggler.more-work", "Its GPU works for {working} of the time, against {other_working} on {other}."},
      {"straggler.idle", "It loses {share} more of its time than {other} while its GPU idles (cause: {cause})."},
      {"straggler.others", "Late too, and part of the fix: {ranks}."},
      {"stalled", "",
       "The [{?alone}program|job] has made no progress [{?throughout}in the {duration} that it was watched|for "
       "{duration}].[ It is held up by {culprits}.]"},
      {"stalled.group",
       "[{^ranks}:|It is] [{?exited}ended early|{?unsampled}not sampled|[{?in_collective}in a collective|{state}][ at "
       "{line}][, with the GPU reading {utilization_pct}% busy]]."},

      // What happens once.
      {"once.import", "It takes {time} to import {first}[, {second}][, {third}], in which no later sample fell.",
       "Packages are imported and hardly used."},
      {"once.bytecode", "They spend {bytecode} on compiling Python's source.", "Imports are slow."},
      {"once.cold-cache", "Compiling takes {time}, of which a warm cache would spare at least {building}.",
       "The compile cache is cold."},
      {"once.compile", "It takes {time}, mostly in tracing and loading, which no cache spares.", "Compiling is slow."},
      {"once.weights", "Loading {size} takes {time}, at {rate}; from a local disk, {assumed_rate} is assumed.",
       "Weights load slowly."},
      {"once.setup", "It waits {time} for {phase}, which is mostly {state}.", "The GPU's work starts late."},
      {"once.held", "After its last work, the program goes on for {time} more than it needs to exit.",
       "The GPU is held and not used at the end."},

      // With no work, or no trace.
      {"refused",
       "[A request for {requested}|A request] failed[ at {failed_at}][ {times} times, last] {after} into the run, with "
       "{live} in use[ of the {capacity} that it [{?limited}is allowed|could have]].[{?went_on} The program went on.]"},
      {"out-of-memory", "{@refused}", "It ran out of memory."},
      {"out-of-memory.too-large", "{@refused}", "It ran out of memory: it needs more at once than there is."},
      {"out-of-memory.growth", "It kept {kept}[ from {rounds} or more rounds of a loop| in {within}]. {@refused}",
       "It ran out of memory: what it keeps has piled up."},
      {"out-of-memory.fragmentation", "{@refused} The cache had {slack} free, but no piece that large.",
       "It ran out of memory: the cache is fragmented."},
      {"out-of-memory.other-process", "Other processes held {others} or more[, most of it {other}]. {@refused}",
       "It ran out of memory: another process holds it."},
      {"memory.contents", "[In use were {@memory.parts}[; {of_line} came from {line}].|{of_line} came from {line}.]"},
      {"memory-growth",
       "What it [{?reserved}reserves|holds between steps] rose from {from} to {to} in {within}, or {each_second} a "
       "second.[ At that rate it runs out in {left}.][{?reserved} That may be only its cache.]",
       "Memory grows steadily."},
      {"gpu-unused",
       "[{?started_cuda}CUDA started, but no kernel, copy or memset ran.|Neither it nor its children started "
       "CUDA.][{?has_line} This is where it computed most.]",
       "The program gave the GPU no work[{?part} in this time]."},
      {"underused",
       "Its mean utilization is {utilization_pct}% over {samples} samples, and there is no trace to say why.",
       "The GPU is mostly idle."},
  };
  return kEntries;
}

}  // namespace gpuwhy
