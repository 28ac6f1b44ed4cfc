/**
 * What each cause of idle time means, in a sentence. docs/causes.md has the rest.
 * @type {Record<string, string>}
 */
export const MEANINGS = {
  unknown: "The recording does not tell why the GPU was idle.",
  startup: "The program was starting up. This time counts in no finding.",
  shutdown: "The program was ending. This time counts in no finding.",
  input: "The host was loading the next batch, or waiting for it.",
  compile: "Code was being compiled, loaded or tuned.",
  "host-compute": "The thread that feeds the GPU was running other code.",
  "host-wait": "The thread that feeds the GPU was asleep, or waiting for a lock, a file or the network.",
  "cpu-starved": "The thread that feeds the GPU was ready to run, but had no CPU.",
  "launch-bound": "The GPU had ended one operation before the host could launch the next.",
  sync: "The host had waited for the GPU's result, so no work was queued.",
  "launch-blocking": "Each launch waited for its kernel to end, so no work was queued.",
  alloc: "Memory was being allocated or freed, which waits for the GPU.",
  "pageable-copy": "A copy from or to pageable memory held the host up.",
  "small-copies": "The host was making many small copies, one at a time.",
  "streams-serialized": "Work in one stream was held back by another stream.",
  "shared-gpu": "Another process had the GPU.",
  comm: "The GPU was waiting for a collective.",
  straggler: "The GPU was waiting for a slower rank.",
  "no-work": "The program was waiting for requests.",
};
