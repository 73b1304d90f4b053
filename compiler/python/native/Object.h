// Owning references and the interpreter lock, over Python's stable ABI.
#pragma once

#include <Python.h>

#include <nereid/interruption.h>
#include <nereid/nereid.h>

namespace nereid::python {

/// Owns one reference, or none. A null one usually means that an exception is set.
class Object {
public:
  explicit Object(PyObject *owned = nullptr) : object(owned) {}
  static Object borrow(PyObject *object) { return Object(Py_XNewRef(object)); }
  Object(Object &&other) noexcept : object(other.release()) {}
  Object &operator=(Object &&other) noexcept {
    std::swap(object, other.object);
    return *this;
  }
  ~Object() { Py_XDECREF(object); }

  operator PyObject *() const { return object; }
  PyObject *get() const { return object; }
  PyObject *release() { return std::exchange(object, nullptr); }

private:
  PyObject *object;
};

/// Holds the interpreter lock, on any thread.
class Locked {
public:
  Locked() : state(PyGILState_Ensure()) {}
  Locked(const Locked &) = delete;
  ~Locked() { PyGILState_Release(state); }

private:
  PyGILState_STATE state;
};

/// Lets Python's signal handlers run during a long call, which ends if one of them raises.
class SignalWatch {
public:
  SignalWatch();
  SignalWatch(const SignalWatch &) = delete;
  ~SignalWatch();

  /// For a callback that cannot fail. If the exception that is set is one that must not be lost,
  /// such as `KeyboardInterrupt`, this takes it and ends the call.
  static bool takeInterrupt();
  /// Sets the exception that ended the call, if one did.
  bool raiseAgain();

private:
  bool runHandlers();
  void takeException();

  Interruption interruption;
  SignalWatch *outer;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
};

/// Calls `work` without the interpreter lock. Ctrl-C makes it fail, with the exception set.
template <class F>
auto unlocked(const F &work) -> decltype(work()) {
  SignalWatch signals;
  PyThreadState *state = PyEval_SaveThread();
  auto result = work();
  PyEval_RestoreThread(state);
  if constexpr (std::is_constructible_v<decltype(result), Error>)
    if (signals.raiseAgain())
      return Error("interrupted");
  return result;
}

/// Sets `nereid.Error`, unless a callback has already raised something.
std::nullptr_t raise(const Error &error);

inline PyObject *toPython(std::string_view text) {
  return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
}

template <class Range, class F>
PyObject *toList(const Range &items, const F &convert) {
  Object list(PyList_New(0));
  for (const auto &item : items) {
    Object element(list ? convert(item) : nullptr);
    if (!element || PyList_Append(list, element) != 0)
      return nullptr;
  }
  return list.release();
}

template <class T>
inline constexpr const char *kCapsuleName = nullptr;

template <class T>
PyObject *wrap(T value) {
  return PyCapsule_New(new T(std::move(value)), kCapsuleName<T>, [](PyObject *capsule) {
    delete static_cast<T *>(PyCapsule_GetPointer(capsule, kCapsuleName<T>));
  });
}

template <class T>
T *unwrap(PyObject *capsule) {
  return static_cast<T *>(PyCapsule_GetPointer(capsule, kCapsuleName<T>));
}

/// For `PyArg_ParseTuple`'s `O&`.
template <class T>
int readCapsule(PyObject *capsule, void *result) {
  return (*static_cast<T **>(result) = unwrap<T>(capsule)) != nullptr;
}

/// A kernel, with what a launch needs to read its keywords quickly.
struct KernelHandle {
  Kernel kernel;
  std::vector<std::string> parameters;
  std::vector<Object> names; ///< The same, as Python strings.
  Object keywords;           ///< From each accepted keyword to its meaning.
  bool hasAssertions = true; ///< False if its module was loaded with `TRITON_DEBUG=0`.
  std::vector<uint8_t> isConstexpr;
};

template <>
inline constexpr const char *kCapsuleName<KernelHandle> = "nereid.Kernel";
template <>
inline constexpr const char *kCapsuleName<Module> = "nereid.Module";
template <>
inline constexpr const char *kCapsuleName<CompiledKernel> = "nereid.CompiledKernel";

/// What the package hands to the extension. They are never released.
struct Hooks {
  PyObject *error = nullptr;   ///< The class `nereid.Error`.
  PyObject *convert = nullptr; ///< `nereid._values.convert`.

  // Set once the first PyTorch tensor has been seen.
  PyTypeObject *tensorType = nullptr;
  PyObject *tensorTypes = nullptr;   ///< From `torch.dtype` to `ScalarType`.
  PyObject *currentStream = nullptr; ///< From a device's number to its raw stream.
  Platform tensorPlatform = Platform::Cuda;
};
extern Hooks hooks;

/// Those on which a launch has been captured, so that a replay may fail an assertion.
extern std::vector<Device> devicesWithGraphs;

} // namespace nereid::python
