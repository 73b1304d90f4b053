#include "compiler/python/native/Keywords.h"

#include "compiler/python/native/Converter.h"

namespace nereid::python {
namespace {

constexpr std::pair<std::string_view, Role> kKeywords[] = {
    {"num_warps", Role::NumWarps},
    {"num_stages", Role::NumStages},
    {"maxnreg", Role::MaxRegisters},
    {"reassociate", Role::Reassociate},
    {"enable_fp_fusion", Role::Fuse},
    {"optimize", Role::Optimize},
    {"launch_cooperative_grid", Role::Cooperative},
    {"launch_pdl", Role::Dependent},
    {"pin_schedule", Role::Pinned},
    {"merge_programs", Role::Merge},
    {"target", Role::Target},
    {"stream", Role::Stream},
    {"reachable", Role::Reachable},
    {"nereid_target", Role::Target},
    {"nereid_stream", Role::Stream},
    {"nereid_reachable", Role::Reachable},
    // Triton's options that steer its own back ends.
    {"debug", Role::Debug},
    {"sanitize_overflow", Role::SanitizeOverflow},
    {"num_ctas", Role::NumCtas},
    {"extern_libs", Role::Unsupported},
    {"ptx_version", Role::Unsupported},
    {"ptx_options", Role::Unsupported},
    {"waves_per_eu", Role::Hint},
    {"matrix_instr_nonkdim", Role::Hint},
    {"kpack", Role::Hint},
    {"schedule_hint", Role::Hint},
    {"allow_flush_denorm", Role::Hint},
    {"enable_reflect_ftz", Role::Hint},
    {"num_buffers_warp_spec", Role::Hint},
    {"num_consumer_groups", Role::Hint},
    {"reg_dec_producer", Role::Hint},
    {"reg_inc_consumer", Role::Hint},
};

Role roleOf(std::string_view keyword) {
  const auto *found = std::ranges::find(kKeywords, keyword, [](const auto &k) { return k.first; });
  return found == std::end(kKeywords) ? Role::None : found->second;
}

bool refuse(const std::string &message) {
  raise(Error(message));
  return false;
}

bool refuse(PyObject *keyword, const char *why) {
  PyErr_Clear();
  return refuse(std::string(toText(keyword).value_or("")) + why);
}

bool readFlag(PyObject *keyword, PyObject *value, bool &flag) {
  // The text "False" is true.
  if (PyUnicode_Check(value))
    return refuse(keyword, " must be True or False");
  flag = PyObject_IsTrue(value) == 1;
  return !PyErr_Occurred();
}

bool readCount(PyObject *keyword, PyObject *value, long least, unsigned &count) {
  long number = PyLong_AsLong(value);
  if (number < least || number > UINT16_MAX)
    return refuse(keyword, " must be a small positive integer");
  count = std::max(static_cast<unsigned>(number), 1U);
  return true;
}

} // namespace

bool OptionReader::read(Role role, PyObject *keyword, PyObject *value) {
  if (value == Py_None)
    return true;
  switch (role) {
  case Role::NumWarps:
    return readCount(keyword, value, 1, options.numWarps);
  case Role::NumStages: // To Triton, no stages and one stage both mean no pipelining.
    return readCount(keyword, value, 0, options.numStages);
  case Role::MaxRegisters:
    return readCount(keyword, value, 1, options.maxRegisters);
  case Role::Reassociate:
    return readFlag(keyword, value, options.reassociate);
  case Role::Fuse:
    return readFlag(keyword, value, options.fuse);
  case Role::Optimize:
    return readFlag(keyword, value, options.optimize);
  case Role::Cooperative:
    return readFlag(keyword, value, options.cooperative);
  case Role::Dependent:
    return readFlag(keyword, value, options.dependent);
  case Role::Pinned:
    return readFlag(keyword, value, options.pinned);
  case Role::Merge:
    return readFlag(keyword, value, options.merge);
  case Role::Debug:
    return readFlag(keyword, value, isDebug);
  case Role::SanitizeOverflow:
    return readFlag(keyword, value, sanitizesOverflow);
  case Role::NumCtas:
    return PyLong_AsLong(value) == 1 ||
           refuse(keyword, " must be 1: a program is never spread over a cluster");
  case Role::Unsupported:
    return PyObject_Not(value) == 1 ||
           refuse(keyword, " steers Triton's own back end, and cannot be honoured");
  default:
    return true;
  }
}

bool OptionReader::finish(const KernelHandle &handle) const {
  if (isDebug && sanitizesOverflow)
    return refuse("sanitize_overflow cannot be honoured: integer arithmetic is never checked");
  const char *setting = isDebug ? std::getenv("TRITON_DEBUG") : nullptr;
  if (isDebug && (!handle.hasAssertions || (setting && std::string_view(setting) == "0")))
    return refuse("debug cannot be honoured with TRITON_DEBUG=0");
  return true;
}

std::optional<KernelHandle> makeHandle(Kernel kernel) {
  KernelHandle handle{std::move(kernel), {}, {}, Object(PyDict_New())};
  auto define = [&](PyObject *keyword, Role role, size_t parameterPlusOne) {
    Object meaning(
        PyLong_FromSize_t(parameterPlusOne << Meaning::kRoleBits | static_cast<size_t>(role)));
    return handle.keywords && keyword && meaning &&
           PyDict_SetItem(handle.keywords, keyword, meaning) == 0;
  };
  for (auto [keyword, role] : kKeywords)
    if (!define(Object(toPython(keyword)), role, 0))
      return std::nullopt;
  for (Parameter &parameter : handle.kernel.parameters()) {
    handle.names.emplace_back(PyUnicode_InternFromString(parameter.name.c_str()));
    if (!define(handle.names.back(), roleOf(parameter.name), handle.names.size()))
      return std::nullopt;
    handle.isConstexpr.push_back(parameter.isConstexpr);
    handle.parameters.push_back(std::move(parameter.name));
  }
  return handle;
}

std::optional<Options> readOptions(const KernelHandle &handle, PyObject *keywords) {
  OptionReader reader;
  PyObject *keyword = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &keyword, &value);) {
    std::string name(toText(keyword).value_or(""));
    Role role = roleOf(name);
    if (role == Role::None || role >= Role::Target) {
      refuse("there is no option '" + name + "'");
      return std::nullopt;
    }
    if (!reader.read(role, keyword, value))
      return std::nullopt;
  }
  return reader.finish(handle) ? std::optional(reader.options) : std::nullopt;
}

} // namespace nereid::python
