// The recorder with nothing else, for a quick build under ThreadSanitizer: record_only FILE COMMAND...
// Its windows, samples and trimming all come often, so that its threads meet.
#include "format/writer.hpp"
#include "record/child.hpp"
#include "record/recorder.hpp"

int main(int argc, char** argv) {
  using namespace gpuwhy;  // NOLINT(google-build-using-namespace)
  if (argc < 3) return 2;
  Recorder recorder(format::create_file(argv[1], true),
                    {.sample_period = 5 * kMillisecond,
                     .budget = {.overhead = 0.0005, .opening = 200 * kMillisecond, .period = kSecond},
                     .max_bytes = 40'000});
  Child child({argv + 2, argv + argc}, recorder.tracer_environment());
  recorder.start(child.pid());
  while (recorder.record_until_readable(child.fd()) && !child.handle_signals()) {
  }
  return recorder.finish(child.ending(), true).empty() ? child.exit_like_program() : 1;
}
