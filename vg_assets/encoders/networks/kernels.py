"""Triton kernels for the fused path. Each has a reference implementation in `layers.py` or `synchformer.py`.

None is specialized on the batch, so each compiles once for a model.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from vg_assets.encoders.networks.cards import nvidia_capability

# Queries and keys in a tile, warps, and pipeline stages.
_TIME_TILING = (16, 16, 1, 1)
_SPACE_TILING = (64, 32, 4, 2)


def layer_norm(values: Tensor, offset: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """The norm of `values + offset`, computed in float32 and written as fp16."""
    out = torch.empty_like(values, dtype=torch.half)
    width = values.shape[-1]
    with torch.cuda.device_of(values):
        _layer_norm[(values.numel() // width,)](
            values, offset, weight, bias, out, eps, width, triton.next_power_of_2(width)
        )
    return out


@triton.jit
def _layer_norm(
    values: tl.tensor, offset: tl.tensor, weight: tl.tensor, bias: tl.tensor, out: tl.tensor, eps: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    row = tl.program_id(0).to(tl.int64) * WIDTH + columns
    x = tl.load(values + row, inside, 0.0) + tl.load(offset + columns, inside, 0.0)
    x = tl.where(inside, x - tl.sum(x) / WIDTH, 0.0)
    x *= tl.rsqrt(tl.sum(x * x) / WIDTH + eps)
    tl.store(out + row, x * tl.load(weight + columns, inside) + tl.load(bias + columns, inside), inside)


def activated_linear(inputs: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    """A linear layer and its activation: in one pass on Hopper, whose tiles these are, else in two."""
    columns, depth = weight.shape
    capability = nvidia_capability(inputs.device)
    has_tanh = inputs.is_cuda and capability >= 75
    tile_rows, tile_columns, tile_depth = 128, 256, 64
    with torch.cuda.device_of(inputs):
        if capability // 10 != 9 or columns % tile_columns or depth % tile_depth:
            out = torch.nn.functional.linear(inputs, weight, bias)
            _activate_in_place[(out.numel() // columns, triton.cdiv(columns, 1024))](
                out, columns, activation, has_tanh
            )
            return out
        rows = inputs.reshape(-1, depth)
        out = inputs.new_empty(len(rows), columns)
        programs = torch.cuda.get_device_properties(inputs.device).multi_processor_count
        _activated_linear[(programs,)](
            TensorDescriptor.from_tensor(rows, [tile_rows, tile_depth]),
            TensorDescriptor.from_tensor(weight, [tile_columns, tile_depth]),
            TensorDescriptor.from_tensor(out, [tile_rows, tile_columns // 2]),
            bias, len(rows), columns, depth, tile_rows, tile_columns, tile_depth, programs, activation,
            has_tanh, num_warps=8, num_stages=4,
        )  # fmt: skip
    return out.view(*inputs.shape[:-1], columns)


@triton.jit(do_not_specialize=["rows"])
def _activated_linear(
    inputs: tl.tensor_descriptor, weight: tl.tensor_descriptor, out: tl.tensor_descriptor,
    bias: tl.tensor, rows: tl.tensor,
    COLUMNS: tl.constexpr, DEPTH: tl.constexpr, TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr,
    TILE_DEPTH: tl.constexpr, PROGRAMS: tl.constexpr, ACTIVATION: tl.constexpr, HAS_TANH: tl.constexpr,
) -> None:  # fmt: skip
    ACROSS: tl.constexpr = COLUMNS // TILE_COLUMNS
    HALF: tl.constexpr = TILE_COLUMNS // 2
    # The writes count tiles on their own, so that the compiler may start the next tile's reads before them.
    written = tl.program_id(0) - PROGRAMS
    for tile in tl.range(tl.program_id(0), tl.cdiv(rows, TILE_ROWS) * ACROSS, PROGRAMS, flatten=True):
        row, column = tile // ACROSS * TILE_ROWS, tile % ACROSS * TILE_COLUMNS
        sums = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
        for step in range(DEPTH // TILE_DEPTH):
            depth = step * TILE_DEPTH
            sums = tl.dot(inputs.load([row, depth]), weight.load([column, depth]).T, sums)
        written += PROGRAMS
        row, column = written // ACROSS * TILE_ROWS, written % ACROSS * TILE_COLUMNS
        halves = sums.reshape(TILE_ROWS, 2, HALF).permute(0, 2, 1).split()  # a whole tile would not fit
        for half in tl.static_range(2):
            first = column + half * HALF
            hidden = halves[half] + tl.load(bias + first + tl.arange(0, HALF))[None, :]
            out.store([row, first], _activate(hidden, ACTIVATION, HAS_TANH).to(tl.float16))


@triton.jit
def _activate_in_place(
    hidden: tl.tensor, COLUMNS: tl.constexpr, ACTIVATION: tl.constexpr, HAS_TANH: tl.constexpr
) -> None:
    columns = tl.program_id(1) * 1024 + tl.arange(0, 1024)
    row = hidden + tl.program_id(0).to(tl.int64) * COLUMNS + columns
    x = tl.load(row, columns < COLUMNS, 0.0).to(tl.float32)
    tl.store(row, _activate(x, ACTIVATION, HAS_TANH), columns < COLUMNS)


@triton.jit
def _activate(x: tl.tensor, ACTIVATION: tl.constexpr, HAS_TANH: tl.constexpr) -> tl.tensor:
    """Both are x * (1 + tanh(u)) / 2. NVIDIA's cards have one instruction for tanh, from Turing on."""
    if ACTIVATION == "quick_gelu":
        u = 0.851 * x
    else:  # a fit within 3e-5 of the exact GELU, far inside fp16's rounding; the usual cubic is off by 5e-4
        square = tl.minimum(x * x, 49.0)
        u = x * (0.7975078843 + square * (0.0370056460 - 0.000351516788 * square))
    if HAS_TANH:
        tanh = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [u], tl.float32, True, 1)
        activated = 0.5 * x * tanh + 0.5 * x
    else:
        activated = x * tl.sigmoid(2 * u)
    return activated


def attend_in_groups(qkv: Tensor, times: int, *, across_time: bool) -> Tensor:
    """The patches' part of `divided_attention`. The class token's row is left unwritten."""
    batch, tokens, _, heads, head_width = qkv.shape
    places = (tokens - 1) // times
    out = qkv.new_empty(batch, tokens, heads * head_width)
    if across_time:
        members, group_step, member_step = times, 1, places
        queries, keys, warps, stages = _TIME_TILING
        span = queries
    else:
        members, group_step, member_step = places, places, 1
        queries, keys, warps, stages = _SPACE_TILING
        span = places
    blocks = triton.cdiv(tokens - 1, span) * triton.cdiv(span, queries)
    with torch.cuda.device_of(qkv):
        _attend_in_groups[(blocks * heads, batch)](
            qkv, out, tokens, heads, head_width, members, group_step, member_step, span, queries, keys,
            max(16, triton.next_power_of_2(head_width)), num_warps=warps, num_stages=stages,
        )  # fmt: skip
    return out


@triton.jit
def _attend_in_groups(
    qkv: tl.tensor, out: tl.tensor, TOKENS: tl.constexpr, HEADS: tl.constexpr, HEAD: tl.constexpr,
    MEMBERS: tl.constexpr, GROUP_STEP: tl.constexpr, MEMBER_STEP: tl.constexpr, SPAN: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Flash attention over patches ranked group by group. A span is a run of whole groups."""
    WIDTH: tl.constexpr = HEADS * HEAD
    BLOCKS: tl.constexpr = (SPAN + QUERIES - 1) // QUERIES
    SCALE: tl.constexpr = 1.4426950408889634 / HEAD**0.5  # with log2(e), for exp2
    program, segment = tl.program_id(0), tl.program_id(1).to(tl.int64)
    start = program // (BLOCKS * HEADS) * SPAN
    end = tl.minimum(start + SPAN, TOKENS - 1)
    channels = program // BLOCKS % HEADS * HEAD + tl.arange(0, BLOCK)[None, :]
    in_head = tl.arange(0, BLOCK)[None, :] < HEAD
    base = qkv + segment * TOKENS * 3 * WIDTH + channels

    rank = start + program % BLOCKS * QUERIES + tl.arange(0, QUERIES)[:, None]
    token = 1 + rank // MEMBERS * GROUP_STEP + rank % MEMBERS * MEMBER_STEP
    query = tl.load(base + token * 3 * WIDTH, (rank < end) & in_head, 0.0)

    # The running softmax starts from the class token, which every patch sees.
    peak = tl.sum(query.to(tl.float32) * tl.load(base + WIDTH, in_head, 0.0).to(tl.float32), 1) * SCALE
    total = tl.full([QUERIES], 1.0, tl.float32)
    mixed = tl.zeros([QUERIES, BLOCK], tl.float32) + tl.load(base + 2 * WIDTH, in_head, 0.0).to(tl.float32)
    for step in range(0, SPAN, KEYS):
        other = start + step + tl.arange(0, KEYS)
        rows = base + (1 + other // MEMBERS * GROUP_STEP + other % MEMBERS * MEMBER_STEP)[:, None] * 3 * WIDTH
        present = (other < end)[:, None] & in_head
        scores = tl.dot(query, tl.load(rows + WIDTH, present, 0.0).T) * SCALE
        seen = (other < end)[None, :] if SPAN == MEMBERS else rank // MEMBERS == (other // MEMBERS)[None, :]
        scores = tl.where(seen, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        mixed = tl.dot(
            weights.to(query.dtype), tl.load(rows + 2 * WIDTH, present, 0.0), mixed * fade[:, None]
        )
        peak = new_peak
    tl.store(
        out + (segment * TOKENS + token) * WIDTH + channels, mixed / total[:, None], (rank < end) & in_head
    )
