// Turns a task into launches of compiler/attention/kernels, whose files explain the arguments'
// forms.
#include "runtime/attention/Engine.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nereid::attention {
namespace {

using enum ScalarType;

constexpr size_t kAlignment = 256;
/// A launch compiles anew when a number stops being a multiple of this.
constexpr int64_t kSteady = 16;
/// The elements that one program of a streaming kernel takes.
constexpr int64_t kStreamedElements = 4096;
constexpr unsigned kStreamingWaves = 4;
/// Programs for each compute unit, in kernels that loop over their work.
constexpr int64_t kResidentPrograms = 4, kSelectors = 16;
/// `LEAST_SHARE` of the kernels: a split takes at least this many keys.
constexpr int64_t kLeastShare = 512;
/// Programs that inspect one row of blocks together.
constexpr int64_t kInspectors = 8;
/// The fields of the kernels' `Record`.
constexpr int64_t kRecordWords = 8;
/// Programs that merge the rows of one split of a step.
constexpr int64_t kMergers = 4;
/// A block that fits every chip at every head size. Few queries need refining.
constexpr int64_t kRefinedQueries = 64, kRefinedKeys = 16;
constexpr int64_t kCheckedQueries = 16;
/// `DIGITS` of the kernels, and one more for what is not finite.
constexpr int64_t kSumWords = 10;
constexpr int64_t kRoundedSums = 512;
/// A score's share of a sum has an address and two digits, so few of them fit the registers.
constexpr unsigned kLearningKeys = 32;

int64_t roundUp(int64_t number, int64_t unit) { return cdiv(number, unit) * unit; }
bool isEmpty(const Tensor &tensor) { return std::ranges::min(tensor.shape) == 0; }

/// The queries or the keys of all sequences.
struct Side {
  const int32_t *starts = nullptr;
  int64_t longest = 0;
  int64_t positions = 0; ///< Of the tensor.
};

class Scheduler {
public:
  Scheduler(const Engine &engine, const Chip &chip, const Work &work, std::byte *workspace)
      : engine(engine), chip(chip), work(work), workspace(workspace) {}

  void operator()(const Forward &task) {
    begin(task.operands, task.packing);
    if (isEmpty(task.operands.out))
      return;
    checkSelection(queries, keys.longest);
    Operands inner = afterInputHooks(task.operands);
    if (!sizes.isWide() || !engine.has(Output))
      return forward(inner, task.tiling, engine.hooks);
    // The hook takes whole rows, which no program has.
    inner.out = scratchLike(inner.out);
    forward(inner, task.tiling, hooksWithout(Output));
    transform(Output, inner.out, nullptr, task.operands.out);
  }

  void operator()(const Backward &task) {
    begin(task.operands, task.packing);
    // A bundle holds one order of the paths.
    std::vector<ExtraGradient> learnt = task.dExtras;
    std::ranges::sort(learnt, {}, &ExtraGradient::path);
    clearSums(learnt);
    checkSelection(queries, keys.longest);
    if (!isEmpty(task.operands.q) || !isEmpty(task.operands.k))
      backwardThroughHooks(task);
    for (size_t i = 0; i < learnt.size(); ++i) {
      ScalarType stored = extraAt(task.operands.extras, learnt[i].path).type();
      add("round_sums", {cdiv(learnt[i].elements, kRoundedSums)}, kStreamingWaves,
          {sums.elements()[i], Argument::pointer(learnt[i].data, stored), kRoundedSums});
    }
  }

  void operator()(const Decode &task) {
    const Operands &given = task.operands;
    begin(given, std::nullopt);
    if (isEmpty(given.out))
      return;
    Tiling tiling = tilingOf(Tiled::Decode, task.tiling);
    int64_t tokens = given.q.shape[2], page = given.k.shape[2], keyHeads = given.k.shape[1];
    int64_t capacity = task.pageTable.shape[1] * page;
    checkSelection(queries, capacity, &task.lengths);
    int64_t rowBlocks = cdiv(group * tokens, tiling.queries), splits = task.splits;
    if (splits == 0)
      splits = defaultSplits(chip, sizes, keyHeads * rowBlocks, batch);
    splits = std::min(splits, std::max<int64_t>(cdiv(capacity, kLeastShare), 1));
    Argument cache = cacheOf(task.pageTable, task.lengths, page);
    Argument parts, out = tensor(given.out), logSumExp = perQuery(given.logSumExp);
    if (int64_t states = batch * heads * tokens * splits; splits > 1)
      parts = scratchStates(states);
    auto [q, hooks] = sizes.key > kPiece ? afterQueryHook(given.q, cache)
                                         : std::pair(tensor(given.q), engine.hooks);
    add(Tiled::Decode, {keyHeads, rowBlocks * splits, batch}, tiling,
        {q, tensor(given.k), work.sharesCache ? Argument() : tensor(given.v), out, logSumExp, cache,
         parts, group, tokens, splits, scale, extras, sizes.key, sizes.value, page, tiling.queries,
         tiling.keys, hooks});
    // Merging is all latency, so it takes many splits in one round of loads.
    if (splits > 1)
      add("merge_splits", {keyHeads, group * tokens, batch}, 2 * kStreamingWaves,
          {out, logSumExp, cache, parts, group, tokens, splits, extras, sizes.value,
           2 * streamedRows(sizes.value), engine.hooks});
  }

  void operator()(const Serve &task) {
    const Operands &given = task.operands;
    begin(given, std::nullopt);
    batch = task.pageTable.shape[0];
    if (isEmpty(given.out) || batch == 0)
      return;
    Tiling tiling = tilingOf(Tiled::Serve, task.tiling);
    int64_t tokens = given.q.shape[2], page = given.k.shape[2], keyHeads = given.k.shape[1];
    queries.starts = static_cast<const int32_t *>(task.queryStarts.data);
    checkSelection(queries, task.pageTable.shape[1] * page, &task.lengths);
    // `plan_step` states these bounds, which hold for any lengths.
    int64_t programs = cdiv(int64_t{2} * chip.computeUnits, keyHeads), merged = 2 * programs;
    int64_t items = group * (tokens / tiling.queries + std::min(batch, tokens)) + programs;
    Argument cache = cacheOf(task.pageTable, task.lengths, page);
    Argument step = tuple({pointer(task.queryStarts), batch, tokens});
    Argument agenda =
        tuple({scratch(I32, {batch + 1}), scratch(I32, {batch + 1}), scratch(I32, {batch + 1})});
    Argument parts = scratchStates(merged * keyHeads * tiling.queries);
    Argument out = tensor(given.out), logSumExp = perQuery(given.logSumExp);
    add("plan_step", {1}, kStreamingWaves,
        {agenda, step, cache, group, programs, extras, tiling.queries, engine.hooks});
    Argument records = scratch(I32, {items, keyHeads, kRecordWords});
    add("plan_items", {items, keyHeads}, kStreamingWaves,
        {records, cache, step, agenda, group, extras, tiling.queries, tiling.keys, engine.hooks});
    auto [q, hooks] = afterQueryHook(given.q, cache);
    add(Tiled::Serve, {items, keyHeads}, tiling,
        {q, tensor(given.k), work.sharesCache ? Argument() : tensor(given.v), out, logSumExp, cache,
         step, agenda, records, parts, group, scale, extras, sizes.key, sizes.value, page,
         tiling.queries, tiling.keys, hooks});
    add("merge_step", {merged, keyHeads, kMergers}, kStreamingWaves,
        {out, logSumExp, cache, step, agenda, parts, group, extras, sizes.value, tiling.queries,
         streamedRows(sizes.value), engine.hooks});
  }

  void operator()(const Survey &task) {
    takeExtras(task.extras);
    batch = task.blocks.shape[0];
    heads = task.blocks.shape[1];
    queries = {nullptr, task.queries, task.queries};
    keys = {nullptr, task.keys, task.keys};
    if (isEmpty(task.blocks))
      return;
    checkSelection(queries, task.keys);
    Argument lists = plan(task.tiling, /*byKeys=*/false);
    add("draw_plan", {task.blocks.shape[2], heads, batch}, 1,
        {tensor(task.blocks), lists, side(queries), side(keys), extras, task.tiling.queries,
         task.tiling.keys, engine.hooks});
  }

  Schedule schedule;
  bool isTooLarge = false;

private:
  void begin(const Operands &given, const std::optional<Packing> &packing) {
    takeExtras(given.extras);
    type = given.out.type;
    sizes = {given.q.shape[3], given.v.shape[3]};
    scale = given.scale.value_or(1 / std::sqrt(static_cast<double>(sizes.key)));
    batch = packing ? packing->sequences : given.q.shape[0];
    heads = given.q.shape[1];
    group = heads / std::max<int64_t>(given.k.shape[1], 1);
    queries = {nullptr, given.q.shape[2], given.q.shape[2]};
    keys = {nullptr, given.k.shape[2], given.k.shape[2]};
    if (packing) {
      queries = {packing->queryStarts, std::min(packing->longestQuery, queries.positions),
                 queries.positions};
      keys = {packing->keyStarts, std::min(packing->longestKey, keys.positions), keys.positions};
    }
    somewhere = isEmpty(given.q) ? given.k.data : given.q.data;
  }

  void takeExtras(std::span<const Argument> given) {
    extras = given.empty() ? tuple(std::vector(engine.parts, Argument::tuple({})))
                           : Argument::tuple(given);
  }

  void forward(const Operands &given, const Tiling &asked, const Argument &hooks) {
    Tiling tiling = tilingOf(Tiled::Forward, asked);
    Argument lists = plan(tiling, /*byKeys=*/false), values = tensor(given.v);
    if (isFp8(given.v.type) && chip.target->has(WarpGroups) && !sizes.isWide()) {
      int64_t slots = roundUp(slotsOf(keys, tiling.keys), kSteady), keyHeads = given.v.shape[1];
      Argument plain = std::exchange(
          values, tuple({scratch(given.v.type, {keyHeads, slots, padded(sizes.value), tiling.keys}),
                         slots}));
      add("deal_values", {cdiv(keys.longest, tiling.keys), keyHeads, batch}, kStreamingWaves,
          {plain, values, side(keys), sizes.value, tiling.keys});
    }
    add(Tiled::Forward,
        {cdiv(queries.longest, tiling.queries) * piecesOf(sizes.value), heads, batch}, tiling,
        {tensor(given.q), tensor(given.k), values, tensor(given.out), perQuery(given.logSumExp),
         lists, side(queries), side(keys), group, scale, extras, sizes.key, sizes.value,
         tiling.queries, tiling.keys, hooks});
  }

  void clearSums(std::span<const ExtraGradient> learnt) {
    if (learnt.empty())
      return;
    std::vector<Argument> all, places;
    for (const ExtraGradient &gradient : learnt) {
      all.push_back(tuple({scratch(I64, {kSumWords, gradient.elements}), gradient.elements}));
      places.push_back(tuple({gradient.path.begin(), gradient.path.end()}));
      add("clear_sums", {cdiv(gradient.elements, kRoundedSums)}, kStreamingWaves,
          {all.back(), kRoundedSums});
    }
    sums = tuple(std::move(all));
    paths = tuple(std::move(places));
  }
  bool learns() const { return sums.kind() == Argument::Kind::Tuple; }

  void backwardThroughHooks(const Backward &task) {
    const Operands &given = task.operands;
    Operands inner = afterInputHooks(given);
    Tensor dOut = task.dOut;
    if (engine.has(Output)) {
      // The hook's input was never stored, so it is computed again.
      inner.out = scratchLike(given.out);
      inner.logSumExp.reset();
      forward(inner, {}, hooksWithout(Output));
      dOut = scratchLike(given.out);
      transform(Output, inner.out, &task.dOut, dOut);
      inner.logSumExp = given.logSumExp;
    }
    const std::tuple<Hook, const Tensor &, const Tensor &> inputs[] = {
        {Query, given.q, task.dQ}, {Key, given.k, task.dK}, {Value, given.v, task.dV}};
    std::vector<Tensor> gradients;
    for (const auto &[hook, input, gradient] : inputs)
      gradients.push_back(engine.has(hook) ? scratchLike(input) : gradient);
    backward(task, inner, dOut, gradients);
    for (size_t i = 0; i < gradients.size(); ++i)
      if (const auto &[hook, input, gradient] = inputs[i]; engine.has(hook))
        transform(hook, input, &gradients[i], gradient);
  }

  void backward(const Backward &task, const Operands &given, const Tensor &dOut,
                std::span<const Tensor> gradients) {
    Tiling byQueries = tilingOf(Tiled::BackwardQueries, task.queryTiling);
    bool isOnePass = takesOnePass(engine, *chip.target, task);
    Tiling byKeys =
        tilingOf(isOnePass ? Tiled::BackwardAtOnce : Tiled::BackwardKeys, task.keyTiling);
    int64_t pad = std::max(byQueries.queries, byKeys.queries);
    Argument notes;
    if (given.logSumExp) {
      int64_t slots = roundUp(slotsOf(queries, pad), kSteady),
              rows = std::min(streamedRows(sizes.value), pad);
      notes =
          tuple({scratch(F32, {heads, slots, pad}), scratch(F32, {heads, 3, slots, pad}), slots});
      add("take_notes", {roundUp(queries.longest, pad) / rows, heads, batch}, kStreamingWaves,
          {tensor(given.out), tensor(dOut), perQuery(given.logSumExp), perQuery(task.dLogSumExp),
           notes, side(queries), sizes.value, rows, pad, engine.hooks});
      if (engine.holds("refine_notes"))
        add("refine_notes", {cdiv(queries.longest, kRefinedQueries), heads, batch}, kStreamingWaves,
            {tensor(given.q), tensor(given.k), notes, side(queries), side(keys), group, scale,
             extras, sizes.key, kRefinedQueries, kRefinedKeys, pad, engine.hooks});
    }
    auto arguments = [&](std::initializer_list<Argument> results, const Tiling &tiling,
                         Argument lists) {
      std::vector<Argument> all{tensor(given.q), tensor(given.k), tensor(given.v), tensor(dOut)};
      all.insert(all.end(), results);
      all.insert(all.end(),
                 {notes, lists, side(queries), side(keys), group, scale, extras, sizes.key,
                  sizes.value, tiling.queries, tiling.keys, pad, engine.hooks});
      return all;
    };
    Argument lists = plan(byKeys, /*byKeys=*/true);
    auto addKeys = [&](Argument dK, Argument dV, int64_t channels) {
      add(Tiled::BackwardKeys,
          {cdiv(keys.longest, byKeys.keys) * piecesOf(channels), given.k.shape[1], batch}, byKeys,
          arguments({dK, dV}, byKeys, lists));
    };
    if (isOnePass) {
      Argument dQ = tensor(scratchLike(given.q, F32));
      int64_t streamed = streamedRows(sizes.key);
      Grid grid{cdiv(queries.longest, streamed), heads, batch};
      add("clear_rows", grid, kStreamingWaves, {dQ, side(queries), sizes.key, streamed});
      add(Tiled::BackwardAtOnce, {cdiv(keys.longest, byKeys.keys), given.k.shape[1], batch}, byKeys,
          arguments({dQ, tensor(gradients[1]), tensor(gradients[2])}, byKeys, lists));
      add("scale_rows", grid, kStreamingWaves,
          {dQ, tensor(gradients[0]), side(queries), scale, sizes.key, streamed});
    } else if (takesKeysAndValuesApart(*chip.target, sizes)) {
      addKeys(tensor(gradients[1]), {}, sizes.key);
      addKeys({}, tensor(gradients[2]), sizes.value);
    } else {
      addKeys(tensor(gradients[1]), tensor(gradients[2]), std::max(sizes.key, sizes.value));
    }
    int64_t rows = cdiv(queries.longest, byQueries.queries);
    if (!isOnePass)
      add(Tiled::BackwardQueries, {rows * piecesOf(sizes.key), heads, batch}, byQueries,
          arguments({tensor(gradients[0])}, byQueries, plan(byQueries, /*byKeys=*/false)));
    byQueries.keys = std::min(byQueries.keys, kLearningKeys);
    auto has = [&](Hook hook) { return engine.has(hook); };
    if (learns() && std::ranges::any_of(std::array{Score, Activation, Weight, Sink}, has))
      add("backward_extras", {rows, heads, batch}, byQueries.waves,
          arguments({sums, paths}, byQueries, plan(byQueries, /*byKeys=*/false)), byQueries.stages);
  }

  /// Lists the blocks that the mask leaves. Without a mask there is nothing to list.
  Argument plan(const Tiling &tiling, bool byKeys) {
    if (!engine.hidesScores())
      return {};
    const Side &down = byKeys ? keys : queries, &across = byKeys ? queries : keys;
    int64_t rows = byKeys ? tiling.keys : tiling.queries;
    int64_t columns = byKeys ? tiling.queries : tiling.keys;
    int64_t slots = slotsOf(down, rows), width = cdiv(across.longest, columns);
    Argument lists = tuple({scratch(I32, {heads, slots, width + 2}), slots, width}), states;
    int64_t programs =
        std::min(cdiv(down.longest, rows) * batch * heads, kResidentPrograms * chip.computeUnits);
    if (engine.has(KeyBlocks)) {
      states = scratch(I8, {heads, slots, width + 2});
      add("select_blocks",
          {std::min(cdiv(queries.longest, tiling.queries) * batch * heads,
                    kSelectors * chip.computeUnits)},
          kStreamingWaves,
          {tuple({states, slots, width}), side(queries), side(keys), batch, heads, extras,
           tiling.queries, tiling.keys, byKeys, engine.hooks});
    } else if (work.maskReadsTensors()) {
      states = scratch(I8, {heads, slots, width + 2});
      add("inspect_mask", {programs, kInspectors}, kStreamingWaves,
          {lists, states, side(down), side(across), batch, heads, extras, kInspectors, rows,
           columns, byKeys, engine.hooks});
    }
    add("plan", {programs}, kStreamingWaves,
        {lists, states, side(down), side(across), batch, heads, extras, rows, columns, byKeys,
         engine.hooks});
    return lists;
  }

  /// On a GPU, a block past the last key selects nothing.
  void checkSelection(const Side &along, int64_t capacity, const Tensor *lengths = nullptr) {
    if (chip.isSimulated && engine.has(KeyBlocks) && engine.holds("check_blocks"))
      add("check_blocks", {1, heads, batch}, 1,
          {side(along), lengths ? tuple({pointer(*lengths), lengths->strides[0]}) : Argument(),
           capacity, extras, kCheckedQueries, engine.hooks});
  }

  /// Each element is read by many programs, so its hook runs once, beforehand.
  Operands afterInputHooks(Operands operands) {
    ScalarType given = operands.q.type;
    for (auto [hook, input] : {std::pair(Query, &operands.q), std::pair(Key, &operands.k),
                               std::pair(Value, &operands.v)}) {
      if (!engine.has(hook) && input->type == given)
        continue;
      Tensor result = scratchLike(*input);
      transform(hook, *input, nullptr, result);
      *input = result;
    }
    return operands;
  }

  /// The new tokens of a paged task, and the hooks that are still to be applied.
  std::pair<Argument, Argument> afterQueryHook(const Tensor &q, const Argument &cache) {
    if (!engine.has(Query))
      return {tensor(q), engine.hooks};
    Argument result = tensor(scratchLike(q));
    int64_t rows = streamedRows(sizes.key);
    add("transform_tokens", {cdiv(q.shape[0] * q.shape[2], batch * rows), heads, batch},
        kStreamingWaves,
        {tensor(q), result, side(queries), cache, extras, sizes.key, rows, engine.hooks});
    return {result, hooksWithout(Query)};
  }

  void transform(Hook hook, const Tensor &input, const Tensor *weights, const Tensor &result) {
    const Side &along = hook == Key || hook == Value ? keys : queries;
    int64_t channels = input.shape[3], rows = streamedRows(channels);
    add("transform", {cdiv(along.longest, rows), input.shape[1], batch}, kStreamingWaves,
        {tensor(input), weights ? tensor(*weights) : Argument(), tensor(result), side(along),
         extras, static_cast<int>(hook), channels, rows, engine.hooks});
    if (weights && learns())
      add("transform_extras", {cdiv(along.longest, rows), input.shape[1], batch}, kStreamingWaves,
          {tensor(input), tensor(*weights), sums, paths, side(along), extras,
           static_cast<int>(hook), channels, rows, engine.hooks});
  }

  Argument cacheOf(const Tensor &table, const Tensor &lengths, int64_t page) {
    return tuple({pointer(table), table.strides[0], pointer(lengths), lengths.strides[0],
                  table.shape[1] * page});
  }
  Argument scratchStates(int64_t rows) {
    return tuple(
        {scratch(F32, {rows, padded(sizes.value)}), scratch(F32, {rows}), scratch(F32, {rows})});
  }

  static int64_t piecesOf(int64_t channels) { return cdiv(channels, kPiece); }
  static int64_t streamedRows(int64_t channels) { return kStreamedElements / padded(channels); }

  Tiling tilingOf(Tiled kernel, const Tiling &given) const {
    return chooseTiling(engine, kernel, *chip.target, work, given);
  }

  /// One more than `first_slot` can give for any block.
  int64_t slotsOf(const Side &along, int64_t block) const {
    return along.starts ? along.positions / block + batch : batch * cdiv(along.longest, block);
  }

  Argument scratch(ScalarType element, std::initializer_list<int64_t> shape) {
    size_t bytes = sizeOf(element), &used = schedule.workspaceBytes;
    for (int64_t count : shape)
      isTooLarge |= __builtin_mul_overflow(bytes, count, &bytes);
    Argument start = Argument::pointer(workspace ? workspace + used : nullptr, element);
    isTooLarge |= __builtin_add_overflow(used, bytes / kAlignment * kAlignment, &used) ||
                  __builtin_add_overflow(used, kAlignment, &used);
    return start;
  }

  Tensor scratchLike(const Tensor &model) { return scratchLike(model, type); }
  Tensor scratchLike(const Tensor &model, ScalarType element) {
    const Tensor::Sides &shape = model.shape;
    Argument start = scratch(element, {shape[0], shape[1], shape[2], shape[3]});
    return isTooLarge ? model : Tensor::dense(start.address(), element, shape);
  }

  Argument tuple(std::vector<Argument> elements) {
    return schedule.tuples.make(std::move(elements));
  }
  Argument side(const Side &along) {
    return tuple({along.starts ? Argument(along.starts) : Argument(), along.longest});
  }
  /// An empty tensor is never read, but a tensor map needs an address all the same.
  Argument pointer(const Tensor &of) const {
    return Argument::pointer(isEmpty(of) ? somewhere : of.data, of.type);
  }
  /// A side of one has no stride, which also makes packed sequences share their batch entry.
  static int64_t stride(const Tensor &of, size_t axis) {
    return of.shape[axis] > 1 ? of.strides[axis] : 0;
  }
  Argument tensor(const Tensor &of) {
    const Tensor::Sides &strides =
        isEmpty(of) ? Tensor::dense({}, {}, of.shape).strides : of.strides;
    return tuple({pointer(of), stride(of, 0), stride(of, 1),
                  of.shape[2] > 1 ? strides[2] : of.shape[3], of.shape[3] > 1 ? strides[3] : 1});
  }
  Argument perQuery(const std::optional<Tensor> &of) {
    return of ? tuple({pointer(*of), stride(*of, 0), stride(*of, 1), stride(*of, 2)}) : Argument();
  }
  Argument hooksWithout(Hook hook) {
    std::vector<Argument> kept(engine.hooks.elements().begin(), engine.hooks.elements().end());
    kept[hook] = Argument::tuple({});
    return tuple(std::move(kept));
  }

  void add(std::string_view kernel, Grid grid, unsigned waves, std::vector<Argument> arguments,
           unsigned stages = 1) {
    if (!grid.empty())
      schedule.launches.push_back({kernel, grid, std::move(arguments), waves, stages});
  }
  void add(Tiled kernel, Grid grid, const Tiling &tiling, std::vector<Argument> arguments) {
    add(nameOf(kernel), grid, tiling.waves, std::move(arguments), tiling.stages);
  }

  const Engine &engine;
  const Chip &chip;
  Work work;
  std::byte *workspace;

  ScalarType type = F16;
  HeadSizes sizes{};
  double scale = 1;
  int64_t batch = 0, heads = 0, group = 0;
  Side queries, keys;
  Argument extras;
  Argument sums, paths; ///< Of the extras that get gradients, or None.
  const void *somewhere = nullptr;
};

} // namespace

Result<Schedule> makeSchedule(const Engine &engine, const Chip &chip, const Task &task,
                              std::byte *workspace) {
  if (Status status = check(engine, task); !status)
    return status.error();
  Scheduler scheduler(engine, chip, Work::of(engine, task), workspace);
  std::visit(scheduler, task);
  if (scheduler.isTooLarge)
    return Error("the workspace would not fit in memory", Error::Kind::Resources);
  return std::move(scheduler.schedule);
}

} // namespace nereid::attention
