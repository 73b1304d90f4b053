// Instructions that move words between lanes, after AMD's Instruction Set Architecture guides.
#include "compiler/simulator/amd/Amd.h"
#include "compiler/simulator/machine/Machine.h"

namespace nereid::simulator::amd {
namespace {

constexpr unsigned kRowLanes = 16;
constexpr unsigned kNoLane = kMaxLanes;

/// Moves each word of `value`. Where `source(x, lane)` is no active lane the result is `missing`.
/// The selectors are the inputs from 2 on.
template <class Source>
Rows permute(Builder &b, const Value &value, const Rows &missing, const Rows &selectors,
             Source source) {
  Rows results;
  for (size_t index = 0; index < value.rows.size(); ++index) {
    Rows inputs{value.rows[index], missing.empty() ? Builder::kZero : missing[index]};
    inputs.insert(inputs.end(), selectors.begin(), selectors.end());
    results.push_back(b.effect(inputs, 1, [source](Instance &x) {
      for (unsigned lane : Lanes{x.lanes}) {
        unsigned from = source(x, lane);
        x.out(0)[lane] = from < x.width && hasLane(x.lanes, from) ? x.in(0)[from] : x.in(1)[lane];
      }
      return Step::Next;
    })[0]);
  }
  return results;
}

/// The tables "DPP_CTRL Enumeration" of RDNA3 ISA 15.3.8 "DPP16" and CDNA4 ISA 13.3.9 "DPP". The
/// wave shifts and `row_bcast` exist only on CDNA, and `row_xmask` only on RDNA.
std::optional<unsigned> dppSource(unsigned control, unsigned lane, unsigned width, bool rdna) {
  unsigned row = lane / kRowLanes * kRowLanes, place = lane % kRowLanes,
           count = control % kRowLanes;
  if (control <= 0xFF) // quad_perm
    return lane / 4 * 4 + (control >> lane % 4 * 2 & 3);
  if (control <= 0x120 && count == 0) // a shift or a rotation by nothing has no encoding
    return std::nullopt;
  switch (control & ~0xFU) {
  case 0x100: // row_shl
    return place + count < kRowLanes ? lane + count : kNoLane;
  case 0x110: // row_shr
    return place >= count ? lane - count : kNoLane;
  case 0x120: // row_ror
    return row + (place - count) % kRowLanes;
  case 0x150: // row_share, or CDNA's row_newbcast
    return row + count;
  case 0x160: // row_xmask
    return rdna ? std::optional(lane ^ count) : std::nullopt;
  default:
    break;
  }
  if (control == 0x140 || control == 0x141) // row_mirror, row_half_mirror
    return lane ^ (control == 0x140 ? 15 : 7);
  switch (rdna ? 0 : control) {
  case 0x130: // wave_shl
    return lane + 1;
  case 0x134: // wave_rol
    return (lane + 1) % width;
  case 0x138: // wave_shr
    return lane - 1;
  case 0x13C: // wave_ror
    return (lane - 1) % width;
  case 0x142: // row_bcast:15
    return row - 1;
  case 0x143: // row_bcast:31
    return lane >= 2 * kRowLanes ? 2 * kRowLanes - 1 : kNoLane;
  default:
    return std::nullopt;
  }
}

/// RDNA3 ISA 7.7.1 "DPP16": a lane whose row or bank is masked off keeps `old`. One with no active
/// source does too, or with `bound_ctrl` gets zero.
Rows lowerDpp(Builder &b, const Call &call) {
  const Rows &old = call.arguments[0].rows;
  auto control = static_cast<unsigned>(b.immediate(call[2]));
  Word rowMask = b.immediate(call[3]), bankMask = b.immediate(call[4]);
  bool rdna = isRdna(b.target());
  if (!dppSource(control, 0, b.target().waveSize, rdna))
    b.unsupported("DPP control " + std::to_string(control) + " on " + std::string(b.target().name));
  Rows moved = permute(b, call.arguments[1], b.immediate(call[5]) != 0 ? Rows{} : old, {},
                       [=](const Instance &x, unsigned lane) {
                         return dppSource(control, lane, x.width, rdna).value_or(kNoLane);
                       });
  if ((rowMask & bankMask) == 0xF)
    return moved;
  Row enabled = b.effect({}, 1, [=](Instance &x) {
    for (unsigned lane : Lanes{x.lanes})
      x.out(0)[lane] = rowMask >> lane / kRowLanes & bankMask >> lane / 4 % 4 & 1;
    return Step::Next;
  })[0];
  for (size_t index = 0; index < moved.size(); ++index)
    moved[index] = b.select(enabled, moved[index], old[index]);
  return moved;
}

/// RDNA3 ISA 16.12 "VOP3 & VOP3SD Instructions", V_PERMLANE16_B32 and V_PERMLANEX16_B32: two
/// scalars hold a four-bit selector for each place in a row.
Rows lowerPermlane(Builder &b, const Call &call, bool crosses) {
  if (b.immediate(call[4]) != 0)
    b.effect({}, 0, [](Instance &x) {
      return x.lanes == x.wave.live
                 ? Step::Next
                 : x.fail(
                       Fault::Kind::Unsupported,
                       "the simulator does not model a permlane that fetches from inactive lanes");
    });
  return permute(b, call.arguments[1], b.immediate(call[5]) != 0 ? Rows{} : call.arguments[0].rows,
                 {call[2], call[3]}, [crosses](const Instance &x, unsigned lane) -> unsigned {
                   Word selectors = x.first(2) | x.first(3) << 32;
                   unsigned row = lane / kRowLanes ^ (crosses ? 1 : 0);
                   return row * kRowLanes + (selectors >> lane % kRowLanes * 4 & 0xF);
                 });
}

/// CDNA4 ISA 12.8 "VOP1 Instructions", V_PERMLANE16_SWAP_B32 and V_PERMLANE32_SWAP_B32: the odd
/// groups of the first operand change places with the even groups of the second. The manual is
/// silent on inactive lanes, so there may be none.
Rows lowerSwap(Builder &b, const Call &call, unsigned group) {
  return b.effect({call[0], call[1]}, 2, [group](Instance &x) {
    if (!x.requireWholeWave("a permlane swap"))
      return Step::Faulted;
    for (unsigned lane = 0; lane < x.width; ++lane) {
      bool odd = (lane & group) != 0;
      x.out(0)[lane] = odd ? x.in(1)[lane - group] : x.in(0)[lane];
      x.out(1)[lane] = odd ? x.in(1)[lane] : x.in(0)[lane + group];
    }
    return Step::Next;
  });
}

/// CDNA4 ISA 12.12 "LDS Instructions", DS_SWIZZLE_B32, in its quad and bit-mask modes.
Rows lowerSwizzle(Builder &b, const Call &call) {
  auto pattern = static_cast<unsigned>(b.immediate(call[1]));
  if (pattern >= 0xC000)
    b.unsupported("the rotate and FFT modes of ds_swizzle");
  return permute(b, call.arguments[0], {}, {}, [pattern](const Instance &, unsigned lane) {
    if (pattern >= 0x8000)
      return lane / 4 * 4 + (pattern >> lane % 4 * 2 & 3);
    return (lane & ~0x1FU) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 0x1F);
  });
}

} // namespace

std::optional<Rows> lowerLaneExchange(Builder &b, const Call &call) {
  std::string_view name = call.name;
  if (name == "update.dpp")
    return lowerDpp(b, call);
  if ((name == "permlane16" || name == "permlanex16") && isRdna(b.target()))
    return lowerPermlane(b, call, name == "permlanex16");
  if ((name == "permlane16.swap" || name == "permlane32.swap") && b.target().has(PermlaneSwap))
    return lowerSwap(b, call, name == "permlane16.swap" ? kRowLanes : 2 * kRowLanes);
  if (name == "ds.swizzle")
    return lowerSwizzle(b, call);
  // CDNA4 ISA 12.12 "LDS Instructions" and RDNA4 ISA 12.5.2 "LDS Lane-permute Ops": the address is
  // in bytes and wraps, and an inactive lane gives zero.
  if (name == "ds.bpermute")
    return permute(
        b, call.arguments[1], {}, {call[0]},
        [](const Instance &x, unsigned lane) -> unsigned { return x.in(2)[lane] / 4 % x.width; });
  if (name == "readfirstlane")
    return permute(b, call.arguments[0], {}, {},
                   [](const Instance &x, unsigned) { return *Lanes{x.lanes}; });
  if (name == "readlane")
    return permute(b, call.arguments[0],
                   Rows(call.arguments[0].rows.size(), b.poison(call.arguments[0].element.bits)),
                   {call[1]},
                   [](const Instance &x, unsigned) -> unsigned { return x.first(2) % x.width; });
  return std::nullopt;
}

} // namespace nereid::simulator::amd
