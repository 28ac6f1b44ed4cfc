// A program with its own client of CUPTI, which prints how many of its kernels that saw:
// own_client first|later|in-window subscribed|quiet
#include <cupti.h>
#include <unistd.h>

#include <atomic>

#include "../cases/common.cuh"

__global__ void before() {}
__global__ void during() {}
__global__ void after() {}

std::atomic<int> seen;

void CUPTIAPI lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  *size = 1 << 20;
  *buffer = static_cast<uint8_t*>(malloc(*size));
  *most_records = 0;
}

// As NVIDIA's samples do, it reads and frees whichever buffer it is given.
void CUPTIAPI take(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
      seen += strstr(reinterpret_cast<CUpti_ActivityKernel9*>(record)->name, "during") != nullptr;
  }
  free(buffer);
}

void CUPTIAPI ignore(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

void paced(void (*kernel)(), int count) {
  for (int i = 0; i < count; i++, usleep(2000)) kernel<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) {
  if (!has(argc, argv, "first")) paced(before, 700);
  CUpti_SubscriberHandle subscription = nullptr;
  if (has(argc, argv, "subscribed")) CHECK(cuptiSubscribe(&subscription, ignore, nullptr));
  CHECK(cuptiActivityRegisterCallbacks(lend, take));
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  paced(during, 2000);
  CHECK(cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  if (subscription != nullptr) CHECK(cuptiUnsubscribe(subscription));
  paced(after, 2000);
  printf("%d\n", seen.load());
}
