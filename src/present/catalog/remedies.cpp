// What to do, for any program. A framework's own way is in its file in frameworks/.
#include "present/catalog/catalog.hpp"

namespace gpuwhy {

std::span<const CatalogEntry> remedy_entries() {
  static constexpr CatalogEntry kEntries[] = {
      {"more-workers", "Prepare batches ahead of time in {workers} or more workers"},
      {"add-workers",
       "[{@more-workers}[{?computing}, or make each sample cheaper|{?waiting}, so that their waits overlap].|Load it "
       "with more workers, or make each sample cheaper.]"},
      {"workers-once", "Start the workers once and keep them"},
      {"keep-workers",
       "{@workers-once}; more workers would only take longer to start.[{?receiving} {@hand-over-less}]"},
      {"hand-over-less", "Hand over fewer and larger batches, each of few tensors: the workers are not the limit."},
      {"prefetch-more",
       "Let the workers run further ahead, and look for a lock or a slow batch that holds them up; more will not "
       "help."},
      {"more-cpus", "Give the job more CPUs, or make each sample cheaper; more workers will not help."},
      {"cheaper-samples", "Every core is in use: make each sample cheaper, or do that work on the GPU."},
      {"faster-storage", "Move the data to a faster disk or into memory, or read fewer and larger files."},
      {"stabilize-shapes", "Compile each kernel once and keep it; pass what changes as an argument."},
      {"few-shapes", "Pad inputs to a few shapes, as to a multiple of 64 or 128, so that each plan is used again."},
      {"pad-shapes", "{@few-shapes}[{?tunes} Or switch the library's tuning off.]"},
      {"call-library-less",
       "The time is inside a library: call it less often or on whole batches, keep its results, or run it in another "
       "process while the GPU works."},
      {"speed-up-host-code",
       "[{?python}Vectorize that code or move it to the GPU, or run it in another process while the GPU works.|Move "
       "that code to the GPU, or do it for the next step while the GPU runs this one.]"},
      {"freeze-gc", "Call gc.freeze() once start-up is over, and keep gc.collect() out of the loop."},
      {"release-gil", "Move the other thread's work to another process, or into native code that releases the GIL."},
      {"write-in-background", "Write less often, or hand the writing to another thread."},
      {"read-ahead", "Read it once and keep it, or read ahead in another thread."},
      {"request-ahead", "Make the request in another thread, or ahead of time."},
      {"remove-sleep", "Take the sleep out, or queue the GPU's next work before it."},
      {"queue-before-waiting", "Queue the GPU's next work before that wait, or wait in another thread."},
      {"raise-cpu-quota", "Raise the container's CPU limit, or run fewer workers and threads (OMP_NUM_THREADS)."},
      {"fewer-threads", "Run fewer workers and threads (OMP_NUM_THREADS), or give the job CPUs of its own."},
      {"use-graphs", "Capture the step as a CUDA graph, or fuse kernels so that each does more."},
      {"graph-the-rest", "Capture these launches in the graph too, or fuse them."},
      {"larger-graphs", "Put more steps into each graph, fuse its kernels, or use a larger batch.{@batch-may-fit}"},
      {"record-under-load", "To see what limits it, record it under full load."},
      {"stall-less",
       "Do that less often, or in another thread or process. --trace full would show each stall in detail."},

      {"save-in-background", "Copy the state to the host and write it in another thread; or save less often."},
      {"keep-bytecode",
       "Let Python keep its bytecode: unset PYTHONDONTWRITEBYTECODE, or run python -m compileall on the environment."},
      {"import-less", "Drop those that the job does not need, and import the others where they are used."},
      {"keep-compile-cache", "Keep the compiler's cache from run to run."},
      {"compile-less", "Compile fewer variants, or compile them ahead of time."},
      {"load-weights-faster", "Keep the weights on a local disk, in a format that can be mapped into memory."},
      {"prepare-ahead", "Do that once and keep the result, or do it before the GPU is reserved."},
      {"finish-without-gpu", "Save the results, and do the rest in a job with no GPU."},
      {"exit-sooner", "Find what the program waits for as it exits, such as workers or an upload."},

      {"read-back-less",
       "Keep the value on the GPU and read it once in many steps, or copy it asynchronously and use it a step later."},
      {"remove-sync",
       "Take the synchronize or the blocking copy out of the loop; where order matters, use stream order or an event."},
      {"unset-launch-blocking", "Unset CUDA_LAUNCH_BLOCKING; it is for debugging."},
      {"keep-buffers", "Keep the buffers from step to step, or use cudaMallocAsync with a release threshold."},
      {"allocate-once", "Allocate once before the loop, and check for results that are kept by mistake."},
      {"reuse-pinned-buffer", "Pin one buffer once and reuse it."},
      {"pin-memory", "Allocate the host's buffer with cudaMallocHost, or register it once with cudaHostRegister."},
      {"gather-copies",
       "Gather the pieces in one [{?upload}pinned buffer on the host|array on the GPU], and copy that."},
      {"use-free-gpu", "Choose a free GPU with CUDA_VISIBLE_DEVICES, or share this one through MPS or MIG."},

      {"overlap-copies", "Copy the next batch in a second stream while this one is computed."},
      {"copy-less",
       "[{?outlast_kernels}They outlast the kernels, so overlap can hide only part: keep the data on the GPU, or send "
       "it in a smaller type.|Only fewer bytes or a faster link would shorten that.]"},
      {"launch-more-blocks",
       "Launch at least {blocks} blocks, or run several of these kernels at once in different streams."},
      {"allow-tf32", "Use cuBLAS or cuDNN with TF32 allowed (CUBLAS_TF32_TENSOR_OP_MATH), or compute in bfloat16."},
      {"use-half-precision", "Use cuBLAS or cuDNN with {dtype} inputs."},
      {"fuse-kernels", "Do the work of each chain in one kernel."},
      {"fuse-attention", "Use a fused attention kernel, such as FlashAttention or cuDNN's."},
      {"allow-flash-attention", "Use FlashAttention or cuDNN's attention, which take a causal mask or none."},
      {"channels-last", "Keep the tensors as NHWC throughout."},
      {"pad-dimension",
       "Pad that dimension [from {dimension:.0f} to {padded:.0f}|to a multiple of 64], and ignore the extra rows or "
       "columns."},
      {"use-single-precision",
       "Make every operand single precision, constants too[{?products}, and allow TF32 for the products]."},
      {"fuse-optimizer", "Update the weights and their state in one kernel."},
      {"keep-activations", "Keep the activations[ of {fitting} of the layers] for the backward pass."},
      {"profile-kernel",
       "[{?library}Try another layout, type or shape for that operator, or fuse it with its neighbours.|Check that "
       "neighbouring threads read neighbouring addresses, and look for atomics and branches that make threads wait.][ "
       "This "
       "tells which: ncu --set full -c 1 -k {kernel} COMMAND]"},
      {"prefetch-managed-memory",
       "[{?host_touches}Keep the host from touching the data between kernels, or move it both ways with "
       "cudaMemPrefetchAsync.|Move the pages ahead of the kernel with cudaMemPrefetchAsync, in parts if they do not "
       "fit the GPU.]"},

      {"restore-power-limit", "Restore the limit, if the power supply allows: sudo nvidia-smi -i {gpu} -pl {watts}"},
      {"check-cooling", "Check the fans, the airflow and the temperature of the room."},
      {"check-power-supply",
       "The power supply asks for this: check the supplies, their redundancy and the GPU's cables."},
      {"check-boost-group", "Another GPU of its sync boost group is slower: find what holds that one down."},
      {"check-hardware",
       "Check the cooling and the power supply: nvidia-smi -i {gpu} -q -d PERFORMANCE,TEMPERATURE,POWER"},
      {"bind", "Start it with `gpuwhy run --bind`, or with `numactl --cpunodebind={node} --preferred={node}`."},
      {"move-card", "Move the card to a slot that has all its lanes, or reseat it and its riser."},
      {"set-pcie-generation", "Set the slot's generation to automatic in the firmware, and check the riser."},
      {"enable-peer-access", "Call cudaDeviceEnablePeerAccess on each GPU for the other, before the copies."},
      {"check-topology", "See why the driver avoids NVLink: nvidia-smi topo -p2p n"},
      {"let-nccl-use-nvlink",
       "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and let each process see all the GPUs. NCCL_DEBUG=INFO shows the "
       "route that NCCL takes."},

      {"avoid-default-stream",
       "Give that call the task's own stream, or create the streams with cudaStreamNonBlocking."},
      {"wait-for-fewer-events", "Wait only for the events that a task really depends on, and as late as possible."},
      {"sync-after-all-streams", "Queue the work of all streams first, and synchronize afterwards."},
      {"allocate-in-stream",
       "Allocate before the loop, or use cudaMallocAsync and cudaFreeAsync in the task's stream."},
      {"more-connections", "Raise CUDA_DEVICE_MAX_CONNECTIONS (8 by default, 32 at most), or use fewer streams."},
      {"overlap-other-work",
       "Only kernels[{?one_engine} can overlap these copies|, and copies the other way, can overlap these]."},
      {"queue-sooner", "Queue each task sooner: see what the host does between them."},

      {"use-nccl", "Use NCCL for data on the GPU, or exchange less, and less often."},
      {"even-out-steps",
       "A different rank is late each time. Even out the ranks' work in each step, and have them collect garbage and "
       "log in the same steps."},
      {"overlap-collectives",
       "Overlap the collectives with compute, send half precision, or do more work between them, as with gradient "
       "accumulation. NCCL_DEBUG=INFO shows which link NCCL uses."},
      {"equal-work", "Give the ranks equal work, such as batches of equal length. If they have it, try another GPU."},
      {"compare-ranks", "Compare that rank's longest gaps and kernels with another's: gpuwhy report --all."},
      {"check-rank-data", "Check that rank's share of the data, its disk and its loader's workers."},
      {"same-shapes", "Give every rank the same few shapes."},
      {"share-host-work", "Do that work less often, in another thread, or on all ranks in equal parts."},
      {"move-wait-out", "Take that wait out of the step, or move it to another thread."},
      {"equal-cores", "Give that rank as many free cores as the others have."},
      {"record-with-stacks", "Record with `gpuwhy run`, which samples stacks."},
      {"see-why-rank-ended", "Read that rank's output to see why it ended. Every rank must take as many steps."},
      {"same-collectives", "Make every rank call the same collectives in the same order."},
      {"see-why-rank-differs", "Find what that rank waits for, or why it took another branch than the others."},
      {"see-missing-ranks", "Look at {ranks}, of which nothing is known here."},
      {"check-collectives",
       "Check that all ranks call the same collectives with the same sizes, then the network between them."},
      {"find-endless-kernel", "A kernel does not end. With CUDA_LAUNCH_BLOCKING=1, the line is that of its launch."},
      {"see-what-line-awaits", "Find what that line waits for."},

      {"drop-graphs", "Keep the values of a step, and not what they were computed from."},
      {"let-go", "Free what that line makes, or move it to the host, before the next round."},
      {"free-the-gpu", "End that process, or use another GPU. `gpuwhy watch` shows who holds what."},
      {"expand-segments", "Free the cache between phases, or allocate in a few fixed sizes."},
      {"work-in-chunks", "Work on that array a part at a time, or in a smaller type."},
      {"shrink-model",
       "Keep the weights and the optimizer's state in a smaller type, or shard them over several GPUs."},
      {"keep-data-on-host", "Keep the data on the host, and copy only what a step needs."},
      {"smaller-batch", "Use a smaller batch, and accumulate gradients to make up for it."},
      {"need-less", "Use a smaller batch or a smaller type, and free what is no longer needed."},

      {"move-to-gpu",
       "Check that it was built for CUDA and told to use the GPU. Work done for it by a server or in a container is "
       "not seen."},
      {"repair-tracing", "Mend what stopped the trace, and record again."},
      {"record-with-tracing",
       "[Trace it: gpuwhy capture {pid}|Record the program with tracing on: gpuwhy run -- COMMAND]."},
      {"capture-longer", "Capture it while it works. To tell whether it hangs takes a --duration of 10s or more."},
      {"none",
       "[{?at_full_load}A GPU at full load is meant to; nothing needs mending.|Nothing is to be gained from "
       "overlapping these kernels.]"},
  };
  return kEntries;
}

}  // namespace gpuwhy
