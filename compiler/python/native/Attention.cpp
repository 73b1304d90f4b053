#include "compiler/python/native/Attention.h"

#include "compiler/python/native/Converter.h"

#include <nereid/attention_variant.h>

namespace nereid::python {

using namespace attention;

template <>
inline constexpr const char *kCapsuleName<Attention> = "nereid.Attention";

namespace {

// clang-format off
enum Slot : uint8_t {
  kQ, kK, kV, kOut, kLse, kDOut, kDQ, kDK, kDV, kDLse, kTable, kLengths, kQStarts, kKStarts, kBlocks,
  kExtra, kDExtra, kWorkspace, kSlots,
};
const std::array<std::string, kSlots> kNames = {
  "q", "k", "v", "out", "lse", "d_out", "d_q", "d_k", "d_v", "d_lse", "page_table", "lengths",
  "q_starts", "k_starts", "blocks", "extra", "d_extra", "workspace",
};
// clang-format on

/// The arguments of one call. `_native.pyi` gives their forms.
struct Request {
  bool readTensors(PyObject *named) {
    for (size_t slot = 0; slot < kExtra; ++slot) {
      PyObject *entry = PyDict_GetItemString(named, kNames[slot].c_str()), *value = nullptr;
      if (!entry)
        continue;
      Tensor &tensor = tensors[slot].emplace();
      auto &[batch, heads, positions, channels] = tensor.shape;
      Tensor::Sides &by = tensor.strides;
      if (!PyArg_ParseTuple(entry, "O(llll)(llll)", &value, &batch, &heads, &positions, &channels,
                            &by[0], &by[1], &by[2], &by[3]))
        return false;
      std::optional<Argument> pointer = converter.convert(slot, value);
      if (!pointer)
        return false;
      tensor.data = pointer->address();
      tensor.type = pointer->type();
    }
    return true;
  }

  bool readExtras(PyObject *values, PyObject *gradients) {
    std::optional<Argument> tuples = converter.convert(kExtra, values);
    std::optional<Argument> wanted = tuples ? converter.convert(kDExtra, gradients) : std::nullopt;
    if (!wanted)
      return false;
    extras = tuples->elements();
    dExtras.clear();
    for (const Argument &entry : wanted->elements()) {
      std::span<const Argument> fields = entry.elements();
      dExtras.push_back({{}, fields[0].address(), fields[1].integer()});
      for (const Argument &index : fields.subspan(2))
        dExtras.back().path.push_back(static_cast<unsigned>(index.integer()));
    }
    return true;
  }

  Tensor operator[](Slot slot) const { return tensors[slot].value_or(Tensor()); }

  Task task(std::string_view kind) const {
    const Request &at = *this;
    Operands operands{at[kQ], at[kK], at[kV], at[kOut], tensors[kLse], scale, extras};
    std::optional<Packing> packing;
    if (tensors[kQStarts])
      packing = {static_cast<const int32_t *>(at[kQStarts].data),
                 static_cast<const int32_t *>(at[kKStarts].data), at[kQStarts].shape[0] - 1,
                 counts[0], counts[1]};
    if (kind == "forward")
      return Forward{operands, packing, tilings[0]};
    if (kind == "backward" || kind == "unordered backward")
      return Backward{operands,       packing,    at[kDOut],  at[kDQ], at[kDK],           at[kDV],
                      tensors[kDLse], tilings[0], tilings[1], dExtras, kind == "backward"};
    if (kind == "decode")
      return Decode{operands, at[kTable], at[kLengths], static_cast<unsigned>(counts[0]),
                    tilings[0]};
    if (kind == "serve")
      return Serve{operands, at[kTable], at[kLengths], at[kQStarts], tilings[0]};
    return Survey{at[kBlocks], counts[0], counts[1], extras, tilings[0]};
  }

  Converter converter{"attention", kNames};
  std::array<std::optional<Tensor>, kExtra> tensors;
  std::span<const Argument> extras;
  std::vector<ExtraGradient> dExtras;
  std::optional<double> scale;
  std::array<int64_t, 2> counts{};
  std::array<Tiling, 2> tilings;
};

PyObject *tune(const Attention &variant, const Stream &stream, Task task) {
  Result<std::vector<Trial>> trials = unlocked([&] { return variant.tune(stream, task); });
  if (!trials)
    return raise(trials.error());
  return toList(*trials, [](const Trial &trial) {
    const auto &[queries, keys, waves, stages] = trial.tiling;
    return Py_BuildValue("N(IIII)d", toPython(trial.kernel), queries, keys, waves, stages,
                         trial.milliseconds);
  });
}

PyObject *run(const Attention &variant, const Stream &stream, const Task &task,
              Converter &converter, PyObject *allocate) {
  Result<size_t> bytes = variant.workspaceBytes(stream.device(), task);
  if (!bytes)
    return raise(bytes.error());
  Object owner(*bytes > 0 ? PyObject_CallFunction(allocate, "K", uint64_t{*bytes})
                          : Py_NewRef(Py_None));
  std::optional<Argument> workspace = owner ? converter.convert(kWorkspace, owner) : std::nullopt;
  if (!workspace)
    return nullptr;
  std::vector<std::span<std::byte>> reachable = converter.hostStorage();
  Status status = unlocked([&] {
    return converter.inOrder(stream, [&] {
      return variant.run(stream, task, {static_cast<std::byte *>(workspace->address()), *bytes},
                         reachable, converter.readOnly);
    });
  });
  return status ? Py_NewRef(Py_None) : raise(status.error());
}

} // namespace

PyObject *composeAttention(PyObject *, PyObject *modules) {
  std::vector<Module> parts;
  for (Py_ssize_t i = 0; i < PyList_Size(modules); ++i) {
    const Module *module = unwrap<Module>(PyList_GetItem(modules, i));
    if (!module)
      return nullptr;
    parts.push_back(*module);
  }
  Result<Attention> variant = unlocked([&] { return compose(parts); });
  return variant ? wrap(std::move(*variant)) : raise(variant.error());
}

PyObject *hasSoftmax(PyObject *, PyObject *capsule) {
  const Attention *variant = unwrap<Attention>(capsule);
  return variant ? PyBool_FromLong(variant->hasSoftmax()) : nullptr;
}

PyObject *attend(PyObject *, PyObject *arguments) {
  Request request;
  auto &[first, second] = request.tilings;
  PyObject *capsule, *tensors, *extras, *dExtras, *scale, *target, *allocate;
  const char *kind = nullptr;
  if (!PyArg_ParseTuple(arguments, "OsO!O!O!O(ll)(IIII)(IIII)OO", &capsule, &kind, &PyDict_Type,
                        &tensors, &PyTuple_Type, &extras, &PyTuple_Type, &dExtras, &scale,
                        &request.counts[0], &request.counts[1], &first.queries, &first.keys,
                        &first.waves, &first.stages, &second.queries, &second.keys, &second.waves,
                        &second.stages, &target, &allocate))
    return nullptr;
  const Attention *variant = unwrap<Attention>(capsule);
  if (variant && scale != Py_None)
    request.scale = PyFloat_AsDouble(scale);
  if (PyErr_Occurred())
    return nullptr;
  request.converter.target = target == Py_None ? nullptr : target;
  std::optional<Stream> stream = request.converter.settle(
      [&] { return request.readTensors(tensors) && request.readExtras(extras, dExtras); });
  if (!stream)
    return nullptr;
  if (allocate == Py_None)
    return tune(*variant, *stream, request.task(kind));
  return run(*variant, *stream, request.task(kind), request.converter, allocate);
}

} // namespace nereid::python
