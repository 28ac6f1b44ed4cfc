#include "analyze/graph/gpu_graph.hpp"

namespace gpuwhy {

GpuGraph::GpuGraph(const Segment& segment, DeviceId device, PhasesSoFar earlier)
    : timeline(segment, device),
      phases(find_phases(timeline, earlier)),
      pauses(timeline, phases),
      dependencies(timeline, pauses),
      replay(timeline, pauses, dependencies, phases.steady) {
  if (segment.tracing_removed) return;
  if (auto moved = untrace_graphs(timeline, pauses, dependencies, phases.steady))
    untraced = std::make_shared<Untraced>(std::move(*moved), timeline, earlier);
}

GpuGraph::Untraced::Untraced(UntracedGraphs events, const Timeline& recorded, PhasesSoFar earlier)
    : moved(std::move(events)),
      segment(moved.recording, moved.own, recorded.segment.extent, recorded.segment.host.shared_stacks(),
              recorded.segment.kernels) {
  segment.tracing_removed = true;
  graph.emplace(segment, recorded.device, earlier);
}

}  // namespace gpuwhy
