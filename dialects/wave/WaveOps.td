#ifndef NEREID_WAVE_OPS
#define NEREID_WAVE_OPS

include "dialects/wave/WaveBase.td"
include "mlir/Interfaces/ViewLikeInterface.td"

// In the examples, `#l` is a layout, `!t` a placed tile and `!b` a buffer.

def Wave_ConvertOp : Wave_Op<"convert", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same tile in another layout; the source may be free";
  let description = [{ Example: `%i = wave.convert %iota : tensor<64xi32> -> tensor<64xi32, #l>` }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Wave_PartialSumOp : Wave_Op<"partial_sum", [Pure]> {
  let summary = "Sums along an axis within each thread; one element for each thread is left";
  let description = [{
    Example: `%s = wave.partial_sum %x along 1 : tensor<64x64xf32, #l> -> tensor<64x4xf32, #m>`
  }];
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `along` $axis attr-dict `:` type($source) `->` type($result)";
}

def Wave_VoteOp : Wave_Op<"vote", [Pure]> {
  let summary = "Whether any element that this wave holds is true";
  let description = [{
    Unlike every other scalar, the result may differ between waves. So it may only steer a branch
    round arithmetic, whose arms agree where both apply.
    Example: `%any = wave.vote %rare : tensor<64xi1, #l>`
  }];
  let arguments = (ins RankedTensorOf<[I1]>:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

// Failed assertions

def Wave_StopOp : Wave_Op<"stop", [Wave_Orders]> {
  let summary = "Ends the program; no asynchronous copy or product may be in flight";
  let description = [{ Example: `scf.if %failed { wave.stop }` }];
  let assemblyFormat = "attr-dict";
}

def Wave_FailureFlagOp : Wave_Op<"failure_flag", [Pure]> {
  let summary = "The address of a word that is not zero once any program's assertion has failed";
  let description = [{ Example: `%flag = wave.failure_flag : !tile.ptr<i32>` }];
  let results = (outs Tile_PointerType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

// Buffers

def Wave_AllocOp : Wave_Op<"alloc"> {
  let summary = "Room for `slots` tiles, from here to their last use";
  let description = [{ Example: `%ring = wave.alloc 3 : !b` }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$slots);
  let results = (outs Res<Wave_BufferType, "", [MemAlloc<DefaultResource>]>:$result);
  let assemblyFormat = "$slots attr-dict `:` qualified(type($result))";
}

def Wave_SlotOp : Wave_Op<"slot", [Pure, ViewLikeOpInterface, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "One tile of an allocation";
  let description = [{ Example: `%tile = wave.slot %ring[%i] : !b` }];
  let arguments = (ins Wave_BufferType:$buffer, I32:$index);
  let results = (outs Wave_BufferType:$result);
  let assemblyFormat = "$buffer `[` $index `]` attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = "::mlir::Value getViewSource() { return getBuffer(); }";
}

def Wave_ReinterpretOp : Wave_Op<"reinterpret", [Pure, ViewLikeOpInterface]> {
  let summary = "The same bytes as another tile, such as the transpose";
  let description = [{ Example: `%transposed = wave.reinterpret %keys : !b -> !c` }];
  let arguments = (ins Wave_BufferType:$source);
  let results = (outs Wave_BufferType:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
  let extraClassDeclaration = "::mlir::Value getViewSource() { return getSource(); }";
  let hasVerifier = 1;
}

def Wave_WriteOp : Wave_Op<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Copies a placed tile, or a scalar, to a buffer";
  let description = [{ Example: `wave.write %x, %buffer : !t, !b` }];
  let arguments = (ins Tile_Value:$value, Wave_BufferType:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Wave_ReadOp : Wave_Op<"read", [Wave_Reads]> {
  let summary = "Copies a tile, or a scalar, from a buffer to registers";
  let description = [{ Example: `%x = wave.read %buffer : !b -> !t` }];
  let arguments = (ins Wave_BufferType:$buffer);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Wave_BarrierOp : Wave_Op<"barrier", [Wave_Orders]> {
  let summary = "Orders the shared-memory accesses of this role's waves";
  let description = [{ Example: `wave.barrier` }];
  let assemblyFormat = "attr-dict";
}

def Wave_TakeTurnOp : Wave_Op<"take_turn", [Wave_Orders]> {
  let summary = "Waits until the other of a role's two warp groups gives this one its turn";
  let description = [{ It only paces the groups; no access relies on it. Example: `wave.take_turn` }];
  let assemblyFormat = "attr-dict";
}

def Wave_GiveTurnOp : Wave_Op<"give_turn", [Wave_Orders]> {
  let summary = "Lets the other warp group pass one `take_turn`";
  let description = [{
    Each group has its own condition, and gives no turn while its last is still to be taken.
    Example: `wave.give_turn %is_not_first, %true`
  }];
  let arguments = (ins I1:$byFirst, I1:$bySecond);
  let assemblyFormat = "$byFirst `,` $bySecond attr-dict";
}

def Wave_FenceProxyOp : Wave_Op<"fence_proxy", [Wave_Orders]> {
  let summary = "Orders a thread's accesses before those of the copy engine and of a warp group";
  let description = [{
    It covers shared memory, and with `global` all memory. Example: `wave.fence_proxy global`
  }];
  let arguments = (ins UnitAttr:$global);
  let assemblyFormat = "(`global` $global^)? attr-dict";
}

// Matrix products

def Wave_Operand : AnyTypeOf<[Tile_Tile, Wave_BufferType]>;
def Wave_Sum : AnyTypeOf<[Tile_Tile, Wave_TokenType]>;

def Wave_MmaOp : Wave_Op<"mma", [Wave_Reads]> {
  let summary = "A `tile.dot` on one matrix instruction";
  let description = [{
    `instruction` names a row of the chip's table. Without one the product is scalar multiply-adds,
    or with `warp_group` the instruction that four waves issue together. Only that can be
    asynchronous: it then gives a token, and may take the token of another as its accumulator.
    `carried` lets it stay in flight into the loop's next iteration.

    The order of a sum is free, so `depthBits` says which bit of the tile's K index stands for each
    of the instruction's; -1 pads with zeros. The other bits of K number the steps, of which `steps`
    takes a half-open range. `scales` and `columns` are as in `tile.dot`.

    ```mlir
    %sum = wave.mma warp_group [0, 1, 2, 3] %a, %b, %c : !b, !b, !t -> !wave.token<!t>
    ```
  }];
  let arguments = (ins Wave_Operand:$lhs, Wave_Operand:$rhs, Wave_Sum:$accumulator,
                       Variadic<Wave_Operand>:$scales,
                       OptionalAttr<StrAttr>:$instruction, UnitAttr:$warpGroup,
                       DenseI32ArrayAttr:$depthBits, OptionalAttr<DenseI32ArrayAttr>:$steps,
                       OptionalAttr<I32Attr>:$columns, UnitAttr:$carried);
  let results = (outs Wave_Sum:$result);
  let assemblyFormat = [{
    (`warp_group` $warpGroup^)? (`by` $instruction^)? $depthBits $lhs `,` $rhs `,` $accumulator
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($accumulator) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Wave_IssueOp : Wave_Op<"issue", [Wave_Orders]> {
  let summary = "A lone thread starts a product whose sum is a buffer in tensor memory";
  let description = [{
    The product is added to the sum if `adds` holds, and otherwise replaces it. Other roles learn
    that it is complete from the next `wave.publish` or `wave.release` with `products`. The rest is
    as in `wave.mma`. Example: `wave.issue [0, 1, 2, 3] %a, %b, %sum adds %started : !b, !b, !c`
  }];
  let arguments = (ins Wave_BufferType:$lhs, Wave_BufferType:$rhs, Wave_BufferType:$sum,
                       Variadic<Wave_BufferType>:$scales, I1:$adds, DenseI32ArrayAttr:$depthBits,
                       OptionalAttr<DenseI32ArrayAttr>:$steps, OptionalAttr<I32Attr>:$columns);
  let assemblyFormat = [{
    $depthBits $lhs `,` $rhs `,` $sum (`scales` `(` $scales^ `:` qualified(type($scales)) `)`)?
    `adds` $adds attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs)) `,` qualified(type($sum))
  }];
  let hasVerifier = 1;
}

def Wave_KeepOp : Wave_Op<"keep", [Wave_Orders]> {
  let summary = "Keeps a tile's registers in use up to here, in a way that the assembler sees too";
  let description = [{
    ptxas 13.0 reuses the registers of a `wgmma` operand whose only use is in a loop, as if the
    loop did not repeat. A use after the loop prevents that. Example: `wave.keep %queries : !t`
  }];
  let arguments = (ins Tile_Tile:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

// Asynchronous copies, and tokens

def Wave_CopyOp : Wave_Op<"copy", [Wave_Orders, AttrSizedOperandSegments]> {
  let summary = "Starts to load a tile into a buffer, with zeros where it is masked";
  let description = [{
    With a `layout`, each thread copies its own share. That has landed once the token of the next
    `wave.commit` has been awaited, or the slot of the next `wave.publish` has been got.

    With a `map`, the number of one of the launch plan's tensor maps, a lone thread gives a view to
    the copy engine. That counts the bytes towards a slot of a channel. In an indexed view, the rows
    of each box must lie at the map's stride, and each wave copies those whose offsets it holds.

    With neither, the waves share out the rows of a view, and each describes its own to the copy
    engine. They land as with a `layout`. The mask must be the same for all elements.

    ```mlir
    wave.copy by #l from %pointers to %buffer if %inside : tensor<64x!tile.ptr<f32>>, !b, tensor<64xi1>
    wave.copy map 0 from %view to %buffer filling %channel[%slot] : tensor<64x64x!tile.ptr<f16>>, !b
    ```
  }];
  let arguments = (ins Tile_Pointers:$pointer, Wave_BufferType:$buffer, Optional<Tile_Bools>:$mask,
                       Optional<Wave_ChannelType>:$channel, Optional<I32>:$slot,
                       OptionalAttr<Wave_LayoutAttr>:$layout, OptionalAttr<I32Attr>:$map,
                       DefaultValuedAttr<Tile_CacheHint, "tile::CacheHint::Normal">:$cache);
  let assemblyFormat = [{
    (`by` qualified($layout)^)? (`map` $map^)? `from` $pointer `to` $buffer (`if` $mask^)?
    (`filling` $channel^ `[` $slot `]`)? attr-dict
    `:` type($pointer) `,` qualified(type($buffer)) (`,` type($mask)^)?
  }];
  let hasVerifier = 1;
}

def Wave_CommitOp : Wave_Op<"commit", [Wave_Orders]> {
  let summary = "Closes a group of this thread's copies";
  let description = [{ Example: `%copies = wave.commit : !wave.token` }];
  let results = (outs Wave_TokenType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Wave_ReadyOp : Wave_Op<"ready", [Pure]> {
  let summary = "A token for a tile that is already there, as a loop needs for its first iteration";
  let description = [{ Example: `%sum = wave.ready %zeros : !t -> !wave.token<!t>` }];
  let arguments = (ins Tile_Tile:$value);
  let results = (outs Wave_TokenType:$result);
  let assemblyFormat = "$value attr-dict `:` type($value) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Wave_AwaitOp : Wave_Op<"await", [Wave_Orders, AttrSizedOperandSegments]> {
  let summary = "Waits for some products or some copies, and for all of their kind before them";
  let description = [{
    The results are the tiles of `values`. The tokens `after` are only waited for. `buffers` are
    those that the work reads or fills. `pending`, which `place-waits` derives, is how many later
    groups may stay in flight. Where the chip has no groups of copies, it counts instructions, and
    `pendingViews` counts those that copy whole rows of views. The assembler may move no
    instruction past a wait that is `pinned`.

    ```mlir
    %tile = wave.await for %sum : !wave.token<!t> using %keys : !b {pending = 1 : i32} -> !t
    ```
  }];
  let arguments = (ins Variadic<Wave_TokenType>:$values, Variadic<Wave_TokenType>:$after,
                       Variadic<Wave_BufferType>:$buffers, DefaultValuedAttr<I32Attr, "0">:$pending,
                       OptionalAttr<I32Attr>:$pendingViews, UnitAttr:$pinned);
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$outputs, "::mlir::ValueRange":$values,
                                 "::mlir::ValueRange":$after, "::mlir::ValueRange":$buffers), [{
    build($_builder, $_state, outputs, values, after, buffers, uint32_t{0}, nullptr, false);
  }]>];
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let assemblyFormat = [{
    (`for` $values^ `:` qualified(type($values)))? (`after` $after^ `:` qualified(type($after)))?
    (`using` $buffers^ `:` qualified(type($buffers)))? attr-dict (`->` type($outputs)^)?
  }];
  let extraClassDeclaration = [{
    bool isForCopies() { return !::llvm::cast<TokenType>(getOperand(0).getType()).getTile(); }
  }];
  let hasVerifier = 1;
}

// Roles, and the channels between them

def Wave_RolesOp : Wave_Op<"roles", [Wave_Orders, NoTerminator, SingleBlock, NoRegionArguments,
                                     HasParent<"::nereid::tile::KernelOp">]> {
  let summary = "Runs each region on waves of its own, and ends the kernel";
  let description = [{
    The roles take the block's `waves` in order. In each, the first `threads` work: one, or whole
    waves. Its layouts spread over those. Its threads get `registers`; 0 keeps those of the launch.

    ```mlir
    wave.roles waves [8, 4] threads [256, 1] registers [232, 40] { ... }, { ... }
    ```
  }];
  let arguments = (ins DenseI32ArrayAttr:$waves, DenseI32ArrayAttr:$threads, DenseI32ArrayAttr:$registers);
  let regions = (region VariadicRegion<SizedRegion<1>>:$roles);
  let assemblyFormat = "`waves` $waves `threads` $threads `registers` $registers $roles attr-dict";
  let hasVerifier = 1;
}

def Wave_OnceOp : Wave_Op<"once", [Wave_Orders, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs its region on one thread of the role, the same one every time";
  let description = [{ Example: `wave.once { wave.publish %channel[%slot] bytes 8192 }` }];
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$bodyRegion attr-dict";
}

def Wave_ChannelOp : Wave_Op<"channel", [HasParent<"::nereid::tile::KernelOp">]> {
  let summary = "A first-in, first-out ring of slots from one role to others";
  let description = [{
    A slot is full once `fills` threads have published it, and free again once `drains` waves have
    released it. Example: `%channel = wave.channel 3 fills 1 drains 8`
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$slots, ConfinedAttr<I32Attr, [IntPositive]>:$fills,
                       ConfinedAttr<I32Attr, [IntPositive]>:$drains);
  let results = (outs Res<Wave_ChannelType, "", [MemAlloc<DefaultResource>]>:$result);
  let assemblyFormat = "$slots `fills` $fills `drains` $drains attr-dict";
}

class Wave_NextSlotOp<string mnemonic> : Wave_Op<mnemonic, [Wave_Orders]> {
  let arguments = (ins Wave_ChannelType:$channel);
  let results = (outs I32:$slot);
  let assemblyFormat = "$channel attr-dict";
}

def Wave_AcquireOp : Wave_NextSlotOp<"acquire"> {
  let summary = "Waits until the next slot is free, and gives its number";
  let description = [{ Example: `%slot = wave.acquire %channel` }];
}

def Wave_PublishOp : Wave_Op<"publish", [Wave_Orders]> {
  let summary = "Says that this thread's part of a slot is done";
  let description = [{
    The slot is not full before the copy engine has brought `bytes`, or with `copies`, before this
    thread's own copies so far have landed, or with `products`, before those that it has issued are
    complete. Example: `wave.publish %channel[%slot] bytes 8192`
  }];
  let arguments = (ins Wave_ChannelType:$channel, I32:$slot, OptionalAttr<I32Attr>:$bytes, UnitAttr:$copies,
                       UnitAttr:$products);
  let assemblyFormat = [{
    $channel `[` $slot `]` (`bytes` $bytes^)? (`copies` $copies^)? (`products` $products^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Wave_GetOp : Wave_NextSlotOp<"get"> {
  let summary = "Waits until the next slot is full, and gives its number";
  let description = [{ Example: `%slot = wave.get %channel` }];
}

def Wave_ReleaseOp : Wave_Op<"release", [Wave_Orders]> {
  let summary = "Says that this wave is done with a slot, if the condition holds";
  let description = [{
    It may be overwritten at once, so every asynchronous read must have been awaited. With
    `products`, it takes effect only once those that this thread has issued are complete.
    Example: `wave.release %channel[%slot] if %ran`
  }];
  let arguments = (ins Wave_ChannelType:$channel, I32:$slot, Optional<I1>:$condition, UnitAttr:$products);
  let assemblyFormat = "$channel `[` $slot `]` (`if` $condition^)? (`products` $products^)? attr-dict";
}

// Bulk stores

def Wave_StoreBulkOp : Wave_Op<"store_bulk", [Wave_Orders]> {
  let summary = "Stores a tile through a view; each wave sends its own pieces by the copy engine";
  let description = [{
    `staging` has an equal number of slots for each wave, used in rotation. With `adds`, each element
    is a relaxed atomic addition.
    Example: `wave.store_bulk %view, %x through %staging map 2 : tensor<64x64x!tile.ptr<f16>>, !t, !b`
  }];
  let arguments = (ins Tile_Tile:$view, Tile_Tile:$value, Wave_BufferType:$staging, I32Attr:$map,
                       UnitAttr:$adds);
  let assemblyFormat = [{
    (`adds` $adds^)? $view `,` $value `through` $staging `map` $map attr-dict
    `:` type($view) `,` type($value) `,` qualified(type($staging))
  }];
  let hasVerifier = 1;
}

def Wave_WaitStoresOp : Wave_Op<"wait_stores", [Wave_Orders]> {
  let summary = "Waits until this wave's bulk stores have reached memory";
  let description = [{ Example: `wave.wait_stores` }];
  let assemblyFormat = "attr-dict";
}

// The launch

def Wave_DrawOp : Wave_Op<"draw", [Wave_Orders]> {
  let summary = "Takes the next ticket of a queue that all blocks of the launch share";
  let description = [{
    Tickets count from 0. The launch must draw exactly `count`, which leaves the queue as it was.
    Example: `%ticket = wave.draw %queue of %programs`
  }];
  let arguments = (ins I32:$queue, I32:$count);
  let results = (outs I32:$ticket);
  let assemblyFormat = "$queue `of` $count attr-dict";
}

def Wave_BlockIdOp : Wave_Op<"block_id", [Pure]> {
  let summary = "The position in the one-dimensional grid that the launch plan really starts";
  let description = [{ Example: `%block = wave.block_id` }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Wave_PlanArgumentOp : Wave_Op<"plan_argument", [Pure]> {
  let summary = "One of the launch plan's extra arguments";
  let description = [{ Example: `%programs = wave.plan_argument 0` }];
  let arguments = (ins I32Attr:$index);
  let results = (outs I32:$result);
  let assemblyFormat = "$index attr-dict";
  let hasVerifier = 1;
}

#endif
