// A library that stands in front of the real libcupti, and counts how often the subscription is taken.
#include <cupti_callbacks.h>
#include <dlfcn.h>

static int count = 0;

extern "C" int subscriptions() { return count; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data) {
  ++count;
  return reinterpret_cast<decltype(&cuptiSubscribe)>(dlsym(RTLD_NEXT, "cuptiSubscribe"))(handle, callback, data);
}
