// PTX loads, stores, atomics and `cp.async` (PTX ISA, "Data Movement and Conversion Instructions").
#include "compiler/simulator/machine/Machine.h"
#include "compiler/simulator/nvidia/Ptx.h"

namespace nereid::simulator::ptx {
namespace {

constexpr std::pair<std::string_view, AtomicOp> kAtomicOps[] = {
    {"add", AtomicOp::Add},         {"min", AtomicOp::Min},       {"max", AtomicOp::Max},
    {"and", AtomicOp::And},         {"or", AtomicOp::Or},         {"xor", AtomicOp::Xor},
    {"exch", AtomicOp::Exchange},   {"inc", AtomicOp::Increment}, {"dec", AtomicOp::Decrement},
    {"cas", AtomicOp::CompareSwap},
};

void ignoreCacheHints(Instruction &it) {
  it.ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"});
  while (it.takePrefixed("L1::") || it.takePrefixed("L2::")) {
  }
}

/// A vector access is aligned to its whole size.
Access takeAccess(Instruction &it, size_t addressOperand, PackedType type) {
  Access access;
  access.polls = it.take("volatile") || it.take("acquire") || it.take("relaxed");
  it.ignore({"weak", "release", "acq_rel", "cta", "cluster", "gpu", "sys", "noftz"});
  ignoreCacheHints(it);
  access.address = it.address(addressOperand, it.takeSpace());
  access.elementBytes = type.element.bits / 8;
  access.count = type.count * (it.take("v2") ? 2 : it.take("v4") ? 4 : it.take("v8") ? 8 : 1);
  access.alignment = access.bytes();
  return access;
}

Rows readElements(Instruction &it, size_t index, PackedType type, const Access &access) {
  Rows rows = regroup(it.b, it.readList(index, type.whole()), type.whole().bits, type.element.bits);
  if (rows.size() != access.count)
    it.reject();
  return rows;
}

void lowerAtomic(Instruction &it) {
  const auto *found =
      std::ranges::find_if(kAtomicOps, [&](auto row) { return it.take(row.first); });
  if (found == std::end(kAtomicOps))
    return it.reject();
  size_t first = it.name == "atom" ? 1 : 0;
  PackedType type = it.takeType();
  Access access = takeAccess(it, first, type);
  Rows values = readElements(it, first + 1, type, access);
  if (found->second == AtomicOp::CompareSwap)
    for (Row row : readElements(it, first + 2, type, access))
      values.push_back(row);
  Rows old = atomic(it.b, access, found->second, type.element, values);
  if (first != 0)
    it.write(type.whole(), regroup(it.b, old, type.element.bits, type.whole().bits));
}

/// The bytes are copied at once, but belong to the copy until its group has been awaited.
Step copyAsync(Instance &x, unsigned bytes) {
  for (unsigned lane : Lanes{x.lanes}) {
    Word to = x.in(0)[lane], from = x.in(1)[lane], valid = x.in(2)[lane];
    if (valid > bytes)
      return x.fail(Fault::Kind::Illegal, "cp.async reads more bytes than it copies");
    std::array<std::byte, 16> data{};
    if (valid != 0 &&
        !(x.checkAlignment(lane, from, bytes, false) && x.readGlobal(lane, from, valid, &data)))
      return Step::Faulted;
    if (!x.checkAlignment(lane, to, bytes, true) ||
        !x.writeShared(x.enqueue(x.wave.copies, AgentKind::Copies, lane), to, bytes, &data))
      return Step::Faulted;
  }
  return Step::Next;
}

void lowerCopy(Instruction &it) {
  Builder &b = it.b;
  bool hasPolicy = it.take("L2::cache_hint");
  ignoreCacheHints(it);
  it.take("global");
  Address to = it.address(0, it.takeSpace()), from = it.address(1, Space::Global);
  Row size = it.read(2, kU32);
  Row valid = size;
  if (it.operandCount() > (hasPolicy ? 4 : 3))
    valid = it.isPredicate(3) ? b.select(it.read(3, {1}), Builder::kZero, size) : it.read(3, kU32);
  Word bytes = b.immediate(size);
  if (to.space != Space::Shared || (bytes != 4 && bytes != 8 && bytes != 16))
    return it.reject();
  b.touchesShared(bytes);
  if (from.exact != kNoRow)
    from.exact = b.select(compare(b, Equal, kU32, valid, Builder::kZero), from.row, from.exact);
  checkOffset(b, from);
  b.effect({to.row, from.row, valid}, 0, [bytes](Instance &x) { return copyAsync(x, bytes); });
}

void lowerAsync(Instruction &it) {
  bool all = it.take("wait_all");
  bool commits = all || it.take("commit_group"), waits = all || it.take("wait_group");
  if (!commits && !waits)
    return lowerCopy(it);
  Word pending = commits ? 0 : it.b.immediate(it.read(0, kU32));
  it.b.effect({}, 0, [=](Instance &x) {
    if (commits)
      x.wave.copies.commit(x.lanes);
    if (waits)
      x.wave.copies.wait(x.lanes, pending);
    return Step::Next;
  });
}

} // namespace

bool lowerMemory(Instruction &it) {
  if (it.name == "ld") {
    Type type = it.takeType().whole();
    it.write(type, load(it.b, takeAccess(it, 1, {type})));
  } else if (it.name == "st") {
    Type type = it.takeType().whole();
    Access access = takeAccess(it, 0, {type});
    store(it.b, access, readElements(it, 1, {type}, access));
  } else if (it.name == "atom" || it.name == "red") {
    lowerAtomic(it);
  } else if (it.name == "cvta") {
    bool fromGeneric = it.take("to");
    Space space = it.takeSpace();
    Type type = it.takeType().whole();
    it.write(type, {castAddress(it.b, it.read(1, type), fromGeneric ? Space::Generic : space,
                                fromGeneric ? space : Space::Generic)});
  } else if (it.name == "prefetch" || it.name == "createpolicy" || it.name == "pmevent") {
    while (it.takePrefixed("")) {
    }
  } else if (it.name == "cp" && !it.statement.opcode.starts_with("cp.async.mbarrier") &&
             it.take("async")) {
    it.take("bulk") ? lowerBulkCopy(it) : lowerAsync(it);
  } else {
    return false;
  }
  return true;
}

} // namespace nereid::simulator::ptx
