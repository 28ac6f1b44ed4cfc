// Repeats one delicate use of CUDA for some seconds, checks its results and prints "right": stress NAME SECONDS
#include <cooperative_groups.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "../cases/common.cuh"

__device__ unsigned counted;
std::atomic<unsigned> expected;

__global__ void count() { atomicAdd(&counted, 1); }
__global__ void parent() { count<<<1, 1, 0, cudaStreamFireAndForget>>>(); }
__global__ void linger() {
  for (int i = 0; i < 200; i++) __nanosleep(500'000);
}
__global__ void fail() { __trap(); }
__global__ void receive(volatile unsigned* box, unsigned round) {
  while (*box != round) __nanosleep(1000);
}
__global__ void send(volatile unsigned* box, unsigned round) { *box = round; }

__global__ void together() {
  cooperative_groups::this_grid().sync();
  atomicAdd(&counted, 1);
}

__global__ void count_to_ten(cudaGraphConditionalHandle again) {
  cudaGraphSetConditional(again, (atomicAdd(&counted, 1) + 1) % 10 != 0);
}

const cudaStream_t own = cudaStreamPerThread;

void launch(int kernels) {
  for (int i = 0; i < kernels; i++) count<<<1, 1, 0, own>>>();
  CHECK(cudaGetLastError());
  expected += kernels;
}

void work(int kernels) {
  launch(kernels);
  CHECK(cudaStreamSynchronize(own));
}

void check_count() {
  unsigned seen = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&seen, counted, sizeof seen));
  CHECK(seen != expected);
}

template <class Body>
cudaGraph_t captured(cudaStreamCaptureMode mode, Body body) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(own, mode));
  body();
  CHECK(cudaStreamEndCapture(own, &graph));
  return graph;
}

// With `update`, it launches again after an update from a like graph.
void run_and_destroy(cudaGraph_t graph, bool update = false) {
  cudaGraphExec_t ready;
  CHECK(cudaGraphInstantiate(&ready, graph));
  CHECK(cudaGraphLaunch(ready, own));
  if (cudaGraphExecUpdateResultInfo result; update) {
    CHECK(cudaGraphExecUpdate(ready, graph, &result));
    CHECK(cudaGraphLaunch(ready, own));
  }
  CHECK(cudaGraphExecDestroy(ready));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaStreamSynchronize(own));
}

void in_threads(int count, void (*body)()) {
  std::vector<std::thread> threads;
  for (int i = 0; i < count; i++) threads.emplace_back(body);
  for (std::thread& thread : threads) thread.join();
}

// In the global mode, an unsafe call of any other thread spoils the capture.
void long_capture() {
  work(6000);
  run_and_destroy(captured(cudaStreamCaptureModeGlobal, [] {
    for (int i = 0; i < 140; i++, usleep(10'000)) launch(1);
  }));
}

void changing_graph() {
  static thread_local void* block;
  CHECK(cudaMallocAsync(&block, 512, own));
  const cudaGraph_t graph = captured(cudaStreamCaptureModeThreadLocal, [] {
    CHECK(cudaMemsetAsync(block, 0, 256, own));
    launch(5);
    CHECK(cudaMemcpyAsync(static_cast<char*>(block) + 256, block, 256, cudaMemcpyDeviceToDevice, own));
  });
  run_and_destroy(graph, true);
  expected += 5;
  CHECK(cudaFreeAsync(block, own));
}

// As JAX does while it compiles, it waits between making a graph and launching it, for long enough that CUPTI is
// flushed. If graphs were traced whole, that launch would fail.
void fresh_graph() {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CHECK(cudaGraphCreate(&graph, 0));
  for (int i = 0; i < 24; i++) {
    cudaGraphNode_t node;
    const cudaGraph_t child = captured(cudaStreamCaptureModeThreadLocal, [] { launch(1); });
    CHECK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child) || cudaGraphDestroy(child));
  }
  CHECK(cudaGraphInstantiate(&ready, graph));
  usleep(600'000);
  CHECK(cudaGraphLaunch(ready, own));
  check_count();
}

void conditional_graph() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphNodeParams loop{cudaGraphNodeTypeConditional};
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  const cudaGraph_t body = loop.conditional.phGraph_out[0];
  CHECK(cudaStreamBeginCaptureToGraph(own, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  count_to_ten<<<1, 1, 0, own>>>(loop.conditional.handle);
  CHECK(cudaStreamEndCapture(own, nullptr));
  run_and_destroy(graph);
  expected += 10;
  work(100);
}

void odd_launches() {
  for (int i = 0; i < 100; i++) {
    parent<<<1, 1, 0, own>>>();
    CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(together), 2, 1, nullptr, 0, own));
    CHECK(cudaLaunchHostFunc(own, [](void*) { expected += 3; }, nullptr));
  }
  work(1);
}

void reset() {
  work(1000);
  check_count();
  CHECK(cudaDeviceReset());
  CHECK(cudaFree(nullptr));  // See docs/safety.md.
  expected = 0;
}

// Work is always queued, so CUPTI always has unfinished records.
void backlog() {
  static cudaEvent_t earlier = nullptr;
  cudaEvent_t latest;
  linger<<<1, 1, 0, own>>>();
  launch(200);
  CHECK(cudaEventCreate(&latest));
  CHECK(cudaEventRecord(latest, own));
  if (earlier != nullptr) CHECK(cudaEventSynchronize(earlier) || cudaEventDestroy(earlier));
  earlier = latest;
}

// As in a pipeline, a receive is pending until a later launch sends. Whoever waits for the GPU in between, and blocks
// that launch, waits for ever.
void handshake() {
  static unsigned round = 0;
  static unsigned* box = nullptr;
  static cudaStream_t receiving;
  if (box == nullptr) {
    CHECK(cudaMalloc(&box, sizeof *box) || cudaStreamCreateWithFlags(&receiving, cudaStreamNonBlocking));
    send<<<1, 1, 0, own>>>(box, 0);  // Loading a kernel waits for the GPU too, so both are loaded first.
    receive<<<1, 1, 0, own>>>(box, 0);
    CHECK(cudaDeviceSynchronize());
  }
  receive<<<1, 1, 0, receiving>>>(box, ++round);
  usleep(1000);
  send<<<1, 1, 0, own>>>(box, round);
  CHECK(cudaStreamSynchronize(receiving));
  work(1);
}

void allocate_in_every_way() {
  void *plain, *pitched, *pooled, *pinned;
  size_t pitch = 0;
  cudaArray_t array;
  const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
  CHECK(cudaMalloc(&plain, 1 << 24) || cudaMallocPitch(&pitched, &pitch, 1024, 1024));
  CHECK(cudaMallocAsync(&pooled, 1 << 22, own) || cudaMallocArray(&array, &floats, 256, 256));
  CHECK(cudaMallocHost(&pinned, 4096));
  work(10);
  CHECK(cudaFree(plain) || cudaFree(pitched) || cudaFreeAsync(pooled, own) || cudaFreeArray(array));
  CHECK(cudaFreeHost(pinned));
}

// None of these calls passes the tracer's gate.
void only_ask() {
  size_t free, total;
  int device;
  cudaFuncAttributes attributes;
  CHECK(cudaSetDevice(0) || cudaGetDevice(&device) || cudaStreamQuery(own) || cudaMemGetInfo(&free, &total));
  CHECK(cudaFuncGetAttributes(&attributes, count));
}

__global__ void increment(unsigned* values) { ++values[(blockIdx.x * blockDim.x) + threadIdx.x]; }

// Its pages move to the GPU and back.
void use_managed_memory() {
  constexpr int kBlocks = 4096, kThreads = 256;
  static unsigned* values = nullptr;
  static unsigned rounds = 0;
  if (values == nullptr) CHECK(cudaMallocManaged(&values, kBlocks * kThreads * sizeof *values));
  increment<<<kBlocks, kThreads, 0, own>>>(values);
  work(1);
  ++rounds;
  for (int i = 0; i < kBlocks * kThreads; i += 1024) CHECK(values[i] != rounds);
}

void fork_child() {
  launch(100);
  if (fork() == 0) _exit(system("true"));
  int status = 1;
  wait(&status);
  CHECK(status);
}

void with_full_memory() {
  work(100);
  void* block;
  for (static size_t size = size_t{1} << 38; size >= 4096;) size /= cudaMalloc(&block, size) == cudaSuccess ? 1 : 2;
  cudaGetLastError();
}

const std::map<std::string, void (*)()> kSteps = {
    {"capture", long_capture},
    {"graphs",
     [] {
       in_threads(4, [] {
         for (int i = 0; i < 200; i++) changing_graph();
       });
     }},
    {"fresh-graphs", fresh_graph},
    {"conditional", conditional_graph},
    {"odd-launches", odd_launches},
    {"short-threads", [] { in_threads(32, [] { work(20); }); }},
    {"asking-threads",
     [] {
       work(1);
       in_threads(32, only_ask);
     }},
    {"managed", use_managed_memory},
    {"backlog", backlog},
    {"resets", reset},
    {"forks", fork_child},
    {"handshake", handshake},
    {"allocations", allocate_in_every_way},
    {"full-memory", with_full_memory},
    {"fault", [] { work(100); }},
    {"busy-exit", [] { work(100); }},
};

int main(int, char** argv) {
  const std::string name = argv[1];
  work(10);
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(atoi(argv[2]));
  while (std::chrono::steady_clock::now() < end) kSteps.at(name)();
  check_count();
  if (name == "fault") {
    fail<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize() != cudaErrorLaunchFailure);
    sleep(2);
  } else if (name == "busy-exit") {
    launch(50'000);
  }
  puts("right");
}
