// The issuer: a lone thread that starts products in tensor memory, ahead of the computing waves.
#pragma once

#include "compiler/schedule/Schedule.h"

namespace nereid::scheduling {

/// Chooses the sums that it takes, given what the producer loads. Gives nothing if there are none.
std::optional<Issuer> planIssuer(tile::KernelOp kernel, KernelContext &context,
                                 llvm::ArrayRef<Group> groups);

/// Moves their products from the first role to the last, once the consumers get their slots.
/// `meetings` are the channels at which the consumers wait for the other roles.
void splitIssuer(wave::RolesOp roles, const Issuer &issuer,
                 llvm::ArrayRef<wave::ChannelOp> meetings, KernelContext &context);

} // namespace nereid::scheduling
