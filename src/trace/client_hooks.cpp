#include "trace/client_hooks.hpp"

#include "trace/controller.hpp"
#include "trace/other_client.hpp"
#include "trace/system.hpp"

namespace gpuwhy::trace {
namespace {

/// CUPTI 13.5 has about 130 functions that change its state.
constexpr size_t kMostFunctions = 256;

std::array<OtherClient::Function, kMostFunctions> functions;

int on_client_call(size_t number, const Arguments& arguments) {
  if (OwnCalls::active()) return arguments.pass_to(functions[number].address);
  return the<Controller>().serve_client(functions[number], arguments);
}

}  // namespace

void install_client_hooks(const Cupti& cupti, bool late) {
  const auto library = Library::holding(cupti.some_function());
  if (!library) return;
  std::map<uintptr_t, uintptr_t> replacements;
  for (const Library::Function& function : library->exported_functions()) {
    const auto verb = OtherClient::verb_of(function.name);
    if (!verb || replacements.size() == kMostFunctions) continue;
    functions[replacements.size()] = {function.address, *verb};
    const uintptr_t thunk = thunk_for<on_client_call, kMostFunctions>(replacements.size());
    library->redirect(function, replacements.try_emplace(function.address, thunk).first->second);
  }
  if (!cupti.was_loaded()) return;
  for (const Library& client : Library::all()) {
    const bool is_own = client.holds(reinterpret_cast<uintptr_t>(&functions)) || client.path() == library->path();
    if (!is_own && (late || client.needs("libcupti"))) client.replace_pointers(replacements);
  }
}

}  // namespace gpuwhy::trace
