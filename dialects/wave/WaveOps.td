#ifndef NEREID_WAVE_OPS
#define NEREID_WAVE_OPS

include "dialects/tile/TileBase.td"

def Wave_Dialect : Dialect {
  let name = "wave";
  let cppNamespace = "::nereid::wave";
  let summary = "A kernel placed on hardware: layouts, shared memory and waves";
  let description = [{
    A tile whose type has a `#wave.layout` is *placed*: it lives in registers. A tile without one
    is *free*: it is a function of indices and scalars, computed anew in the layout of each use.
    The ops of `tile`, `arith` and `scf` stay in use on both kinds.
  }];
  let dependentDialects = ["::nereid::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Wave_LayoutAttr : AttrDef<Wave_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element";
  let description = [{
    Entry `i` is what bit `i` of the lane's or wave's number adds to an element's row-major index:
    a power of two, or 0 if both halves hold copies. A thread holds all values of the other bits.
  }];
  let parameters = (ins OptionalArrayRefParameter<"uint32_t">:$lanes,
                        OptionalArrayRefParameter<"uint32_t">:$waves);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Wave_SharedType : TypeDef<Wave_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "a tile in shared memory";
  let description = [{
    An element's offset, in elements, is the XOR of `offsets[i]` over the set bits `i` of its
    row-major index: `!wave.shared<tensor<2x2xf32>, [1, 3]>`.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile, OptionalArrayRefParameter<"uint32_t">:$offsets);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    unsigned bytes() const { return getTile().getNumElements() * tile::elementBytes(getTile()); }
  }];
}

def Wave_ChannelType : TypeDef<Wave_Dialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "the barriers of a ring of slots";
}

def Wave_Operand : AnyTypeOf<[Tile_Tile, Wave_SharedType]>;

class Wave_Op<string mnemonic, list<Trait> traits = []> : Op<Wave_Dialect, mnemonic, traits>;
defvar Wave_Reads = MemoryEffects<[MemRead]>;
defvar Wave_Orders = MemoryEffects<[MemRead, MemWrite]>;

def Wave_ConvertOp : Wave_Op<"convert", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same tile in another layout; the source may be free";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Wave_PartialSumOp : Wave_Op<"partial_sum", [Pure]> {
  let summary = "Sums along an axis within each thread; one element for each thread is left";
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `along` $axis attr-dict `:` type($source) `->` type($result)";
}

def Wave_VoteOp : Wave_Op<"vote", [Pure]> {
  let summary = "Whether any element that this wave holds is true";
  let description = [{
    Unlike every other scalar, the result may differ between waves. So it may only steer a branch
    round arithmetic, whose arms agree where both apply: `%any = wave.vote %rare : tensor<64xi1, #l>`
  }];
  let arguments = (ins RankedTensorOf<[I1]>:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

// Failed assertions

def Wave_StopOp : Wave_Op<"stop", [Wave_Orders]> {
  let summary = "Ends the program; no asynchronous copy or product may be in flight";
  let assemblyFormat = "attr-dict";
}

def Wave_FailureFlagOp : Wave_Op<"failure_flag", [Pure]> {
  let summary = "The address of a word that is not zero once any program's assertion has failed";
  let results = (outs Tile_PointerType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

// Shared memory

def Wave_AllocOp : Wave_Op<"alloc"> {
  let summary = "Room for `slots` tiles, from their first use to their last";
  let arguments = (ins I32Attr:$slots);
  let results = (outs Res<Wave_SharedType, "", [MemAlloc<DefaultResource>]>:$result);
  let assemblyFormat = "$slots attr-dict `:` qualified(type($result))";
}

def Wave_SlotOp : Wave_Op<"slot", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "One tile of an allocation";
  let arguments = (ins Wave_SharedType:$buffer, I32:$index);
  let results = (outs Wave_SharedType:$result);
  let assemblyFormat = "$buffer `[` $index `]` attr-dict `:` qualified(type($result))";
}

def Wave_ReinterpretOp : Wave_Op<"reinterpret", [Pure]> {
  let summary = "The same bytes as another tile, such as the transpose";
  let arguments = (ins Wave_SharedType:$source);
  let results = (outs Wave_SharedType:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
}

def Wave_WriteOp : Wave_Op<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Copies a placed tile to shared memory";
  let arguments = (ins Tile_Tile:$value, Wave_SharedType:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Wave_ReadOp : Wave_Op<"read", [Wave_Reads]> {
  let summary = "Copies a tile from shared memory to registers";
  let arguments = (ins Wave_SharedType:$buffer);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Wave_BarrierOp : Wave_Op<"barrier", [Wave_Orders]> {
  let summary = "Orders the shared-memory accesses of the waves that compute";
  let assemblyFormat = "attr-dict";
}

def Wave_FenceProxyOp : Wave_Op<"fence_proxy", [Wave_Orders]> {
  let summary = "Orders a thread's accesses before those of the copy engine and of `wgmma`";
  let description = [{ It covers shared memory, and with `global` all memory. }];
  let arguments = (ins UnitAttr:$global);
  let assemblyFormat = "(`global` $global^)? attr-dict";
}

// Matrix products

def Wave_MmaOp : Wave_Op<"mma", [Wave_Reads, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "A `tile.dot` on one matrix instruction";
  let description = [{
    `instruction` names a row of the chip's table, or is "fma" or "wgmma". The result of "wgmma" is
    in flight: until a `wave.await` it may only be yielded or be the next one's accumulator.
    The order of a sum is free, so `depthBits` says which bit of the tile's K index stands for
    each of the instruction's; -1 pads with zeros.
  }];
  let arguments = (ins StrAttr:$instruction, Wave_Operand:$lhs, Wave_Operand:$rhs,
                       Tile_Tile:$accumulator, DenseI32ArrayAttr:$depthBits);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $instruction $depthBits $lhs `,` $rhs `,` $accumulator attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kScalar = "fma";
    static constexpr ::llvm::StringLiteral kGroup = "wgmma";
    bool isAsync() { return getInstruction() == kGroup; }
  }];
}

def Wave_AwaitOp : Wave_Op<"await", [Wave_Orders, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results match", "values", "outputs", "$_self">]> {
  let summary = "Waits until at most `pending` asynchronous products are in flight";
  let description = [{
    The results stand for `values` from here on. `buffers` are those that the products read.
  }];
  let arguments = (ins I32Attr:$pending, Variadic<Tile_Tile>:$values, Variadic<Wave_SharedType>:$buffers);
  let results = (outs Variadic<Tile_Tile>:$outputs);
  let assemblyFormat = [{
    $pending (`for` $values^ `:` type($values))? (`reading` $buffers^ `:` type($buffers))? attr-dict
  }];
}

def Wave_KeepOp : Wave_Op<"keep", [Wave_Orders]> {
  let summary = "Keeps a tile's registers in use up to here, in a way that the assembler sees too";
  let description = [{
    ptxas 13.0 reuses the registers of a `wgmma` operand whose only use is in a loop, as if the
    loop did not repeat. A use after the loop prevents that.
  }];
  let arguments = (ins Tile_Tile:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

// Asynchronous copies by every thread

def Wave_CopyAsyncOp : Wave_Op<"copy_async", [Wave_Orders]> {
  let summary = "Starts to load a tile into shared memory, with zeros where it is masked";
  let arguments = (ins Tile_Tile:$pointer, Wave_SharedType:$buffer, Optional<Tile_Bools>:$mask,
                       Wave_LayoutAttr:$layout,
                       DefaultValuedAttr<Tile_CacheHint, "tile::CacheHint::Normal">:$cache);
  let assemblyFormat = [{
    `by` qualified($layout) `from` $pointer `to` $buffer (`if` $mask^)? attr-dict
    `:` type($pointer) `,` qualified(type($buffer)) (`,` type($mask)^)?
  }];
}

def Wave_CommitCopiesOp : Wave_Op<"commit_copies", [Wave_Orders]> {
  let summary = "Closes a group of copies";
  let assemblyFormat = "attr-dict";
}

def Wave_WaitCopiesOp : Wave_Op<"wait_copies", [Wave_Orders]> {
  let summary = "Waits until at most `pending` of this thread's groups still write `buffers`";
  let arguments = (ins I32Attr:$pending, Variadic<Wave_SharedType>:$buffers);
  let assemblyFormat = "$pending `for` $buffers attr-dict `:` type($buffers)";
}

// A producer and its consumers

def Wave_RolesOp : Wave_Op<"roles", [Wave_Orders, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs `producer` on one thread of an extra wave group, and `consumer` on the rest";
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = "`producer` $producer `consumer` $consumer attr-dict";
}

def Wave_ChannelOp : Wave_Op<"channel"> {
  let summary = "A first-in, first-out ring of slots from the producer to the consumers";
  let arguments = (ins I32Attr:$slots);
  let results = (outs Res<Wave_ChannelType, "", [MemAlloc<DefaultResource>]>:$result);
  let assemblyFormat = "$slots attr-dict";
}

def Wave_PutOp : Wave_Op<"put", [Wave_Orders, SameVariadicOperandSize]> {
  let summary = "Waits for a free slot, and starts a bulk copy of each view into its buffer";
  let description = [{ `maps` are the numbers of the launch plan's tensor maps. }];
  let arguments = (ins Wave_ChannelType:$channel, Variadic<Tile_Tile>:$views,
                       Variadic<Wave_SharedType>:$buffers, DenseI32ArrayAttr:$maps);
  let assemblyFormat = [{
    $channel `(` $views `)` `into` `(` $buffers `)` `maps` $maps attr-dict
    `:` `(` type($views) `)` `,` `(` type($buffers) `)`
  }];
  let hasVerifier = 1;
}

def Wave_GetOp : Wave_Op<"get", [Wave_Orders]> {
  let summary = "Waits until the next slot is full, and gives its number";
  let arguments = (ins Wave_ChannelType:$channel);
  let results = (outs I32:$slot);
  let assemblyFormat = "$channel attr-dict";
}

def Wave_ReleaseOp : Wave_Op<"release", [Wave_Orders]> {
  let summary = "Hands the oldest slot back to the producer, if the condition holds";
  let description = [{
    The producer may overwrite it at once, so every asynchronous read must have been awaited.
  }];
  let arguments = (ins Wave_ChannelType:$channel, Optional<I1>:$condition);
  let assemblyFormat = "$channel (`if` $condition^)? attr-dict";
}

def Wave_SendOp : Wave_Op<"send", [Wave_Orders]> {
  let summary = "Waits for a free slot, and fills it with a number for the consumers";
  let arguments = (ins Wave_ChannelType:$channel, Wave_SharedType:$buffer, I32:$value);
  let assemblyFormat = "$channel `,` $value `into` $buffer attr-dict `:` qualified(type($buffer))";
}

def Wave_ReceiveOp : Wave_Op<"receive", [Wave_Orders]> {
  let summary = "Waits for the next number that the producer sends, and releases its slot";
  let arguments = (ins Wave_ChannelType:$channel, Wave_SharedType:$buffer);
  let results = (outs I32:$value);
  let assemblyFormat = "$channel `from` $buffer attr-dict `:` qualified(type($buffer))";
}

def Wave_DrawOp : Wave_Op<"draw", [Wave_Orders]> {
  let summary = "Takes the next ticket of a queue that all blocks of the launch share";
  let description = [{
    Tickets count from 0. The launch must draw exactly `count`, which leaves the queue as it was.
  }];
  let arguments = (ins I32:$queue, I32:$count);
  let results = (outs I32:$ticket);
  let assemblyFormat = "$queue `of` $count attr-dict";
}

def Wave_StoreBulkOp : Wave_Op<"store_bulk", [Wave_Orders]> {
  let summary = "Stores a tile through a view; each wave sends its own pieces by the copy engine";
  let description = [{ `staging` has an equal number of slots for each wave, used in rotation. }];
  let arguments = (ins Tile_Tile:$view, Tile_Tile:$value, Wave_SharedType:$staging, I32Attr:$map);
  let assemblyFormat = [{
    $view `,` $value `through` $staging `map` $map attr-dict
    `:` type($view) `,` type($value) `,` qualified(type($staging))
  }];
}

def Wave_WaitStoresOp : Wave_Op<"wait_stores", [Wave_Orders]> {
  let summary = "Waits until this wave's bulk stores have reached memory";
  let assemblyFormat = "attr-dict";
}

def Wave_BlockIdOp : Wave_Op<"block_id", [Pure]> {
  let summary = "The position in the one-dimensional grid that the launch plan really starts";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Wave_PlanArgumentOp : Wave_Op<"plan_argument", [Pure]> {
  let summary = "One of the launch plan's extra arguments";
  let arguments = (ins I32Attr:$index);
  let results = (outs I32:$result);
  let assemblyFormat = "$index attr-dict";
}

#endif
