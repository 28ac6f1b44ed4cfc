#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <type_traits>

namespace gpuwhy::trace {

/// The functions of Python's stable interface that the tracer uses, looked up in the program.
class PythonApi {
  template <class Function>
  Function* find(const char* name) {
    void* address = dlsym(RTLD_DEFAULT, name);
    is_complete &= address != nullptr;
    return reinterpret_cast<Function*>(address);
  }

 public:
  /// PyMethodDef
  struct Method {
    const char* name;
    void* (*function)(void*, void*);
    int flags;
    const char* doc;
  };

  /// Holds the GIL, and leaves the thread's exception as it found it.
  class Gil {
   public:
    explicit Gil(const PythonApi& python) : python_(python), state_(python.take_gil()) {
      python.fetch_error(error_.data(), &error_[1], &error_[2]);
    }
    Gil(const Gil&) = delete;
    Gil& operator=(const Gil&) = delete;
    ~Gil() {
      python_.restore_error(error_[0], error_[1], error_[2]);
      python_.release_gil(state_);
    }

   private:
    const PythonApi& python_;
    int state_;
    std::array<void*, 3> error_{};
  };

  /// What a call has returned. Where that is null, the call's exception is cleared.
  class Owned {
   public:
    Owned(const PythonApi& python, void* object) : python_(python), object_(object) {
      if (object == nullptr) python.clear_error();
    }
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    ~Owned() { python_.release(object_); }

    void* get() const { return object_; }
    explicit operator bool() const { return object_ != nullptr; }

   private:
    const PythonApi& python_;
    void* object_;
  };

  // These need the GIL.

  /// An entry of an object's own dictionary, borrowed, and found with no code of the object's. Null for none.
  void* member(void* object, const char* name) const {
    const Owned all(*this, object != nullptr ? attributes(object, nullptr) : nullptr);
    return all ? item(all.get(), name) : nullptr;
  }

  /// The same of a module, if that has been imported.
  void* global(const char* module, const char* name) const { return member(item(modules(), module), name); }

  /// -1 for null, and for what is no integer.
  int64_t integer(void* object) const {
    const int64_t value = object != nullptr ? as_integer(object) : -1;
    if (value == -1) clear_error();
    return value;
  }

  /// Calls `visit` for each item of a list that a call has returned, and then lets go of it.
  template <class Visit>
  void for_each(void* returned, const Visit& visit) const {
    const Owned list(*this, returned);
    for (ssize_t i = 0; list && i < list_size(list.get()); ++i) visit(list_item(list.get(), i));
    clear_error();
  }

  /// Calls `visit(key, value)` for each entry. Null, and what is no dictionary, has none.
  template <class Visit>
  void for_each_entry(void* dictionary, const Visit& visit) const {
    void* key = nullptr;
    void* value = nullptr;
    for (ssize_t at = 0; dictionary != nullptr && next(dictionary, &at, &key, &value) != 0;) visit(key, value);
  }

  template <class Visit>
  void for_each_jax_backend(const Visit& visit) const {
    if (void* backends = global("jax._src.xla_bridge", "_backends")) for_each(values(backends), visit);
  }

  bool is_complete = true;

#define FUNCTION(member, name, ...) std::add_pointer_t<__VA_ARGS__> member = find<__VA_ARGS__>(#name)
  FUNCTION(is_initialized, Py_IsInitialized, int());
  FUNCTION(call_later, Py_AddPendingCall, int(int (*)(void*), void*));
  FUNCTION(take_gil, PyGILState_Ensure, int());
  FUNCTION(release_gil, PyGILState_Release, void(int));
  FUNCTION(fetch_error, PyErr_Fetch, void(void**, void**, void**));
  FUNCTION(restore_error, PyErr_Restore, void(void*, void*, void*));
  FUNCTION(clear_error, PyErr_Clear, void());
  FUNCTION(release, Py_DecRef, void(void*));
  FUNCTION(modules, PyImport_GetModuleDict, void*());
  FUNCTION(attributes, PyObject_GenericGetDict, void*(void*, void*));
  FUNCTION(item, PyDict_GetItemString, void*(void*, const char*));
  FUNCTION(next, PyDict_Next, int(void*, ssize_t*, void**, void**));
  FUNCTION(values, PyDict_Values, void*(void*));
  FUNCTION(list_size, PyList_Size, ssize_t(void*));
  FUNCTION(list_item, PyList_GetItem, void*(void*, ssize_t));
  FUNCTION(text, PyUnicode_AsUTF8AndSize, const char*(void*, ssize_t*));
  FUNCTION(call_method, PyObject_CallMethod, void*(void*, const char*, const char*, ...));
  FUNCTION(make_function, PyCFunction_NewEx, void*(Method*, void*, void*));
  FUNCTION(make_integer, PyLong_FromLong, void*(long));
  FUNCTION(as_integer, PyLong_AsLong, long(void*));
  FUNCTION(as_double, PyFloat_AsDouble, double(void*));
  FUNCTION(to_string, PyObject_Str, void*(void*));
  FUNCTION(attribute, PyObject_GetAttrString, void*(void*, const char*));
  FUNCTION(call, PyObject_CallFunction, void*(void*, const char*, ...));
#undef FUNCTION
};

}  // namespace gpuwhy::trace
