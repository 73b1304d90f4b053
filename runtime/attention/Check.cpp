// What a task must satisfy before anything is launched.
#include "runtime/Text.h"
#include "runtime/attention/Engine.h"

#include <algorithm>
#include <cmath>

namespace nereid::attention {
namespace {

constexpr int64_t kMostKeyChannels = 576, kMostValueChannels = 512;
/// Positions are `int32`, and a block may start at the last one.
constexpr int64_t kMostPositions = int64_t{1} << 30;
constexpr unsigned kLeastTileSide = 16;
constexpr unsigned kMostTileSide = 256;

std::string text(int64_t number) { return std::to_string(number); }
std::string text(ScalarType type) { return std::string(nameOf(type)); }
std::string text(std::span<const int64_t> shape) {
  return "[" + commaSeparated(shape, [](int64_t side) { return text(side); }) + "]";
}

/// Keeps the first complaint. One is worded only when it is made, since every call is checked.
class Checker {
public:
  explicit Checker(const Engine &engine) : engine(engine) {}

  void operator()(const Forward &task) {
    operands(task.operands, /*takesFp8=*/true);
    sequences(task.operands, task.packing);
    tiling(task.tiling);
  }

  void operator()(const Backward &task) {
    const Operands &given = task.operands;
    operands(given);
    sequences(given, task.packing);
    matches("the output's gradient", task.dOut, given.out.shape, given.q.type);
    matches("the gradient of q", task.dQ, given.q.shape, given.q.type);
    matches("the gradient of k", task.dK, given.k.shape, given.k.type);
    matches("the gradient of v", task.dV, given.v.shape, given.v.type);
    if (!given.logSumExp && !engine.has(Activation))
      fail("the backward pass needs the log-sum-exp of the forward pass");
    if (task.dLogSumExp)
      perQuery("the log-sum-exp's gradient", *task.dLogSumExp, given.q);
    for (const ExtraGradient &gradient : task.dExtras)
      learnt(gradient, task);
    tiling(task.queryTiling);
    tiling(task.keyTiling);
  }

  void operator()(const Decode &task) {
    const Operands &given = task.operands;
    operands(given);
    cache(given, task.pageTable, task.lengths, given.q.shape[0]);
    tiling(task.tiling);
  }

  void operator()(const Serve &task) {
    const Operands &given = task.operands;
    operands(given);
    int64_t batch = task.pageTable.shape[0];
    cache(given, task.pageTable, task.lengths, batch);
    if (!status)
      return;
    matches("the vector of the queries' starts", task.queryStarts, {batch + 1, 1, 1, 1},
            ScalarType::I32, 1);
    if (batch > 0 && task.queryStarts.strides[0] != 1)
      fail("the vector of the queries' starts must be contiguous");
    if (given.q.shape[0] != 1)
      fail("the new tokens of a step lie in a batch of 1, but q has a batch of " +
           text(given.q.shape[0]));
    if (given.q.shape[1] * given.q.shape[2] > kMostPositions)
      fail("q has more than " + text(kMostPositions) + " rows");
    tiling(task.tiling);
  }

  void operator()(const Survey &task) {
    extras(task.extras);
    tiling(task.tiling);
    if (task.tiling.queries == 0 || task.tiling.keys == 0)
      return fail("a survey needs the sides of its blocks");
    if (std::min(task.queries, task.keys) < 0 || std::max(task.queries, task.keys) > kMostPositions)
      return fail("a length must be from 0 to " + text(kMostPositions));
    const Tensor::Sides &shape = task.blocks.shape;
    matches("the map of blocks", task.blocks,
            {shape[0], shape[1], cdiv(task.queries, task.tiling.queries),
             cdiv(task.keys, task.tiling.keys)},
            ScalarType::U8);
  }

  Status status;

private:
  void fail(std::string message) {
    if (status)
      status = Error(std::move(message));
  }

  void sane(const char *name, const Tensor &tensor) {
    if (std::ranges::min(tensor.shape) < 0 || std::ranges::max(tensor.shape) > kMostPositions)
      fail(name + (" has the shape " + text(tensor.shape)) + ", but a side must be from 0 to " +
           text(kMostPositions));
    else if (!tensor.data && std::ranges::min(tensor.shape) > 0)
      fail(name + std::string(" is a null pointer"));
  }

  void matches(const char *name, const Tensor &tensor, const Tensor::Sides &shape, ScalarType type,
               size_t rank = 4) {
    sane(name, tensor);
    if (tensor.shape != shape)
      fail(name + (" has the shape " + text(std::span(tensor.shape).first(rank))) +
           ", but must be " + text(std::span(shape).first(rank)));
    if (tensor.type != type)
      fail(name + (" is " + text(tensor.type)) + ", but must be " + text(type));
  }

  void perQuery(const char *name, const Tensor &tensor, const Tensor &q) {
    if (engine.has(Activation))
      fail("a variant with an 'activation' hook has no softmax, and so no log-sum-exp");
    matches(name, tensor, {q.shape[0], q.shape[1], q.shape[2], 1}, ScalarType::F32, 3);
  }

  /// Such operands go to the matrix units as they are, and so do the weights, which must not
  /// pass 1.
  void fp8(const Operands &given) {
    std::string start = "q is " + text(given.q.type) + ", so ";
    if (given.k.type != given.q.type || given.v.type != given.q.type)
      fail(start + "k and v must be too, but are " + text(given.k.type) + " and " +
           text(given.v.type));
    if (std::ranges::any_of(std::array{Query, Key, Value, Activation, Weight},
                            [&](Hook hook) { return engine.has(hook); }))
      fail(start +
           "the variant can have no 'query', 'key', 'value', 'activation' or 'weight' hook");
  }

  void operands(const Operands &given, bool takesFp8 = false) {
    const auto &[q, k, v, out, logSumExp, scale, tuples] = given;
    sane("q", q);
    sane("k", k);
    sane("v", v);
    ScalarType result = q.type;
    if (takesFp8 && (q.type == ScalarType::F8E4M3 || q.type == ScalarType::F8E4M3FNUZ)) {
      fp8(given);
      result = out.type == ScalarType::F16 ? out.type : ScalarType::BF16;
    } else if (q.type != ScalarType::F16 && q.type != ScalarType::BF16) {
      fail("q is " + text(q.type) +
           ", but must be fp16 or bf16, or in the forward pass fp8 with 4 bits of exponent");
    }
    stored("k", k, q, Key, "key");
    stored("v", v, q, Value, "value");
    if (k.shape[3] != q.shape[3])
      fail("q has a head size of " + text(q.shape[3]) + ", but k has " + text(k.shape[3]));
    for (auto [name, size, most] : {std::tuple("q", q.shape[3], kMostKeyChannels),
                                    std::tuple("v", v.shape[3], kMostValueChannels)})
      if (size < 1 || size > most)
        fail(std::string("the head size of ") + name + " must be from 1 to " + text(most) +
             ", not " + text(size));
    if (!std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()))
      fail("k has the shape " + text(k.shape) + " and v has " + text(v.shape) +
           ", but only their head sizes may differ");
    if (k.shape[1] == 0 ? q.shape[1] != 0 : q.shape[1] % k.shape[1] != 0)
      fail("the " + text(k.shape[1]) + " heads of k do not divide the " + text(q.shape[1]) +
           " heads of q");
    matches("the output", out, {q.shape[0], q.shape[1], q.shape[2], v.shape[3]}, result);
    if (logSumExp)
      perQuery("the log-sum-exp", *logSumExp, q);
    if (scale && !std::isfinite(static_cast<float>(*scale)))
      fail("the scale is " + floatText(*scale) + ", but must be finite");
    extras(tuples);
  }

  /// Keys and values may be stored in fewer bits, or in any way that a hook decodes.
  void stored(const char *name, const Tensor &tensor, const Tensor &q, Hook hook,
              const char *hookName) {
    if (tensor.type != q.type && !isFp8(tensor.type) && !engine.has(hook))
      fail("q is " + text(q.type) + " and " + name + " is " + text(tensor.type) +
           ", but the variant has no '" + hookName + "' hook to convert it");
  }

  void sequences(const Operands &given, const std::optional<Packing> &packing) {
    int64_t batch = given.q.shape[0];
    if (given.k.shape[0] != batch)
      fail("q has a batch of " + text(batch) + ", but k has " + text(given.k.shape[0]));
    if (!packing)
      return;
    if (batch != 1)
      fail("packed sequences lie in a batch of 1, but q has a batch of " + text(batch));
    if (!packing->queryStarts || !packing->keyStarts)
      fail("packed sequences need the starts of both their queries and their keys");
    for (int64_t count : {packing->sequences, packing->longestQuery, packing->longestKey})
      if (count < 0 || count > kMostPositions)
        fail("the number of packed sequences and their longest lengths must be from 0 to " +
             text(kMostPositions) + ", not " + text(count));
  }

  void cache(const Operands &given, const Tensor &table, const Tensor &lengths, int64_t batch) {
    int64_t pages = table.shape[1];
    matches("the page table", table, {batch, pages, 1, 1}, ScalarType::I32, 2);
    matches("the vector of lengths", lengths, {batch, 1, 1, 1}, ScalarType::I32, 1);
    if (pages > 1 && table.strides[1] != 1)
      fail("the rows of the page table must be contiguous");
    if (given.k.shape[2] == 0)
      fail("the pages of the cache have no slots");
    if (status && pages * given.k.shape[2] > kMostPositions)
      fail("the page table covers more than " + text(kMostPositions) + " positions");
  }

  void extras(std::span<const Argument> tuples) {
    auto isTuple = [](const Argument &value) { return value.kind() == Argument::Kind::Tuple; };
    if (!tuples.empty() && (tuples.size() != engine.parts || !std::ranges::all_of(tuples, isTuple)))
      fail("the variant has " + std::to_string(engine.parts) +
           " parts, so its extras must be as many tuples, one for each");
  }

  void learnt(const ExtraGradient &gradient, const Backward &task) {
    auto refuse = [&](const std::string &why) {
      fail("the extra at " +
           text(std::vector<int64_t>(gradient.path.begin(), gradient.path.end())) +
           " can have no gradient: " + why);
    };
    Argument extra = extraAt(task.operands.extras, gradient.path);
    if (extra.kind() != Argument::Kind::Pointer)
      refuse("there is no tensor at that place");
    else if (!isFloat(extra.type()) || isFp8(extra.type()))
      refuse("it is " + text(extra.type()) + ", but must be a float of 16 bits or more");
    if (gradient.elements < 0 || gradient.elements > INT32_MAX)
      refuse("it must have from 0 to " + text(INT32_MAX) + " elements, not " +
             text(gradient.elements));
    if (!gradient.data && gradient.elements > 0)
      refuse("the place for it is a null pointer");
    if (std::ranges::count(task.dExtras, gradient.path, &ExtraGradient::path) > 1)
      refuse("it is asked for twice");
    if (!engine.holds("round_sums"))
      refuse("the bundle was made without '--gradient'");
  }

  void tiling(const Tiling &given) {
    for (unsigned side : {given.queries, given.keys})
      if (side != 0 &&
          (!std::has_single_bit(side) || side < kLeastTileSide || side > kMostTileSide))
        fail("a side of a block must be a power of two from " + text(kLeastTileSide) + " to " +
             text(kMostTileSide) + ", not " + text(side));
  }

  const Engine &engine;
};

} // namespace

Argument extraAt(std::span<const Argument> extras, std::span<const unsigned> path) {
  Argument found = Argument::tuple(extras);
  for (unsigned index : path) {
    if (found.kind() != Argument::Kind::Tuple || index >= found.elements().size())
      return {};
    found = found.elements()[index];
  }
  return found;
}

Status check(const Engine &engine, const Task &task) {
  Checker checker(engine);
  std::visit(checker, task);
  return checker.status;
}

} // namespace nereid::attention
