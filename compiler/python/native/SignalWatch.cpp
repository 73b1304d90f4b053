#include "compiler/python/native/Object.h"

#include <unistd.h>

namespace nereid::python {
namespace {

thread_local SignalWatch *innermost = nullptr;

} // namespace

SignalWatch::SignalWatch()
    : interruption([this] { return runHandlers(); }), outer(std::exchange(innermost, this)) {}

SignalWatch::~SignalWatch() { innermost = outer; }

bool SignalWatch::runHandlers() {
  // Only the main thread runs handlers, and no other may take the lock while Python shuts down.
  if (gettid() != getpid())
    return false;
  Locked locked;
  if (PyErr_Occurred() || PyErr_CheckSignals() == 0)
    return false;
  takeException();
  return true;
}

/// It stays out of the way of the callbacks that run while the call winds down.
void SignalWatch::takeException() {
  if (type)
    PyErr_Clear();
  else
    PyErr_Fetch(&type, &value, &traceback);
  interruption.request();
}

bool SignalWatch::takeInterrupt() {
  if (!innermost || !PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception))
    return false;
  innermost->takeException();
  return true;
}

bool SignalWatch::raiseAgain() {
  if (!type)
    return false;
  PyErr_Restore(type, value, traceback);
  return true;
}

} // namespace nereid::python
