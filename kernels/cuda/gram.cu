// Z'Z and Z' sqrt(w), for Z = sqrt(w) (x - shift), in one reading of x and on the float64 tensor cores.
//
// The columns are cut into strips of GROUPS groups of 8. A thread block makes the tile of one pair of
// strips, from every gridDim.y-th block of rows. Its warps pack a block of Z into shared memory, request
// the next, and meanwhile each multiply a patch of SIDE x SIDE groups.
//
// A fragment is 4 rows (a quad) of one group, with row l % 4 of column l / 4 in lane l of a warp. That is
// the layout of both operands of the tensor cores, and it loads well from either order of the input.
//
// gram.py defines GROUPS, SIDE, WARPS, DEPTH, RESIDENT and DIAGONAL (whether the strips of a pair are one).

constexpr int STRIP = 8 * GROUPS, STRIPS = DIAGONAL ? 1 : 2;
constexpr int TILE = (STRIP + 1) * STRIP;       // the products, and then a row for Z' sqrt(w)
constexpr int QUADS = DEPTH * WARPS / GROUPS;   // in a block; a warp packs DEPTH of them for one group
constexpr int ACROSS = GROUPS / SIDE;
constexpr int PATCHES = DIAGONAL ? ACROSS * (ACROSS + 1) / 2 : ACROSS * ACROSS;
constexpr int TEAMS = WARPS / PATCHES;          // of one warp for each patch; they share out the quads
constexpr int BLOCKS_PER_SUM = ROWS_PER_SUM * TEAMS / (4 * QUADS);
static_assert(WARPS % GROUPS == 0 && GROUPS % SIDE == 0 && QUADS % TEAMS == 0 && BLOCKS_PER_SUM > 0);

using Block = double[STRIPS][GROUPS][QUADS][32];
using Patch = double[SIDE][SIDE][2];  // a lane has the entries (l / 4, 2 (l % 4) + {0, 1}) of each 8 x 8
using StoredPatch = double[SIDE][SIDE][2][32];

struct Memory {
    Block blocks[2];
    StoredPatch totals[TEAMS][PATCHES];
};

// The index-th pair i < j, in the order (0, 1), (0, 2), (1, 2), (0, 3), ...
__device__ inline int2 pair_at(int index) {
    int j = 1;
    while (index >= j) index -= j++;
    return make_int2(index, j);
}

__device__ inline int2 strips_of(int tile) { return DIAGONAL ? make_int2(tile, tile) : pair_at(tile); }

// patch += down' across, for the fragments of one quad.
__device__ inline void multiply(Patch& patch, const double (&down)[SIDE], const double (&across)[SIDE]) {
#pragma unroll
    for (int j = 0; j < SIDE; j++) {
#if __CUDA_ARCH__ >= 900 && SIDE > 1  // from Hopper on, this shape has twice the rate
#pragma unroll
        for (int i = 0; i < SIDE; i += 2)
            asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                : "+d"(patch[i][j][0]), "+d"(patch[i][j][1]), "+d"(patch[i + 1][j][0]), "+d"(patch[i + 1][j][1])
                : "d"(down[i]), "d"(down[i + 1]), "d"(across[j]));
#else
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                : "+d"(patch[i][j][0]), "+d"(patch[i][j][1])
                : "d"(down[i]), "d"(across[j]));
#endif
    }
}

template <class Visit>
__device__ inline void visit_patch(Visit visit) {
#pragma unroll
    for (int k = 0; k < 2 * SIDE * SIDE; k++) visit(k / (2 * SIDE), k / 2 % SIDE, k % 2);
}

// Kahan's summation: `running` moves into `total`, and keeps what rounding dropped.
__device__ inline void flush(double& total, double& running) {
    const double before = total, after = before + running;
    total = after;
    running -= after - before;
}

// One thread's part in packing: DEPTH rows, four apart, of one column in each strip.
struct Packer {
    Column columns[STRIPS];
    double shifts[STRIPS], roots[DEPTH];
    Bits bits[STRIPS][DEPTH];
    int remaining;  // rows from the first requested one on, as far as they matter

    __device__ void request(Row row, Row rows, const double* __restrict__ all_roots) {
        remaining = min(rows - row, Row(4 * DEPTH));
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            const char* address = columns[s].address + row * columns[s].stride;
#pragma unroll
            for (int k = 0; k < DEPTH; k++, address += 4 * columns[s].stride)
                if (4 * k < remaining) bits[s][k] = load(address, columns[s].type);
        }
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            if (WEIGHED) roots[k] = 4 * k < remaining ? all_roots[row + 4 * k] : 0.0;
    }

    // Stores what was requested, and returns its sum of w (x - shift).
    __device__ double pack(Block& block, int group, int quad, int lane) {
        double sum = 0.0;
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            const double root = WEIGHED ? roots[k] : 1.0;
#pragma unroll
            for (int s = 0; s < STRIPS; s++) {
                const double difference = decode(bits[s][k], columns[s].type) - shifts[s];
                const double z = (WEIGHED ? root != 0.0 : 4 * k < remaining) ? root * difference : 0.0;
                block[s][group][quad + k][lane] = z;
                sum += root * z;
            }
        }
        return sum;
    }
};

// parts[gridDim.y][gridDim.x][TILE] = each thread block's sums, for the tiles from `first_tile` on.
extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT)
    multiply_strips(const Column* __restrict__ layout, Row rows, Row width, const double* __restrict__ shifts,
                    const double* __restrict__ roots, Row first_tile, double* parts) {
    extern __shared__ Memory memory[];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int2 strips = strips_of(first_tile + blockIdx.x);

    const int group = warp % GROUPS, quad = warp / GROUPS * DEPTH;
    Packer packer = {};
#pragma unroll
    for (int s = 0; s < STRIPS; s++) {  // the last column fills up the last strip
        const int j = min((s ? strips.y : strips.x) * STRIP + 8 * group + lane / 4, int(width) - 1);
        packer.columns[s] = layout[DATA + j];
        packer.shifts[s] = shifts[j];
    }

    const int team = warp / PATCHES, index = warp % PATCHES;
    const int top = SIDE * (DIAGONAL ? pair_at(index).x : index % ACROSS);
    const int left = SIDE * (DIAGONAL ? pair_at(index).y - 1 : index / ACROSS);
    const bool multiplies = team < TEAMS && strips.y * STRIP + 8 * left < width;
    StoredPatch& total = memory->totals[team % TEAMS][index];
    Patch patch = {};
    if (multiplies) visit_patch([&](int i, int j, int e) { total[i][j][e][lane] = 0.0; });

    const Row step = Row(gridDim.y) * 4 * QUADS, own_row = 4 * quad + lane % 4;
    Pair column_sum = {};
    Row first = Row(blockIdx.y) * 4 * QUADS;
    packer.request(first + own_row, rows, roots);
    for (int count = 1; first < rows; first += step, count++) {
        Block& block = memory->blocks[count % 2];  // slower warps may still be reading the other one
        column_sum.low += packer.pack(block, group, quad, lane);
        flush(column_sum.high, column_sum.low);
        packer.request(first + step + own_row, rows, roots);
        __syncthreads();
        if (!multiplies) continue;
#pragma unroll
        for (int q = 0; q < QUADS; q += TEAMS) {
            double down[SIDE], across[SIDE];
#pragma unroll
            for (int k = 0; k < SIDE; k++) {
                down[k] = block[0][top + k][q + team][lane];
                across[k] = block[STRIPS - 1][left + k][q + team][lane];
            }
            multiply(patch, down, across);
        }
        if (count % BLOCKS_PER_SUM == 0)
            visit_patch([&](int i, int j, int e) { flush(total[i][j][e][lane], patch[i][j][e]); });
    }

    if (multiplies) visit_patch([&](int i, int j, int e) { total[i][j][e][lane] += patch[i][j][e]; });
    __syncthreads();
    double* tile = parts + (Row(blockIdx.y) * gridDim.x + blockIdx.x) * TILE;
    if (multiplies && team == 0)
        visit_patch([&](int i, int j, int e) {
            double sum = 0.0;
            for (int t = 0; t < TEAMS; t++) sum += memory->totals[t][index][i][j][e][lane];
            tile[(8 * (top + i) + lane / 4) * STRIP + 8 * (left + j) + 2 * (lane % 4) + e] = sum;
        });
    if (!DIAGONAL) return;
    Block& sums = memory->blocks[0];
    sums[0][group][quad][lane] = column_sum.high + column_sum.low;
    __syncthreads();
    if (threadIdx.x < STRIP) {
        double sum = 0.0;
        for (int q = 0; q < QUADS; q += DEPTH)
            for (int k = 0; k < 4; k++) sum += sums[0][threadIdx.x / 8][q][4 * (threadIdx.x % 8) + k];
        tile[STRIP * STRIP + threadIdx.x] = sum;
    }
}

// The sum of one entry of tile blockIdx.y over `count` parts, for the first `across` threads.
__device__ inline double sum_entry(const double* parts, Row count, int across, int entry, bool wanted) {
    Pair sum = {};
#pragma unroll 4
    for (Row k = threadIdx.x / across; wanted && k < count; k += THREADS / across)
        sum = sum + Pair{parts[(k * gridDim.y + blockIdx.y) * TILE + entry], 0.0};
    sum = sum_threads(sum, across);
    return sum.high + sum.low;
}

// offsets = mean - shift.
extern "C" __global__ void gather_offsets(const double* parts, Row count, Row across, Row first_tile, Row width,
                                          double weight, double* offsets) {
    const int entry = Share(across).column, j = (first_tile + blockIdx.y) * STRIP + entry;
    const bool wanted = entry < STRIP && j < width;
    const double sum = sum_entry(parts, count, across, STRIP * STRIP + entry, wanted);
    if (wanted && threadIdx.x < across) offsets[j] = sum / weight;
}

// scatter = Z'Z - W outer(offsets, offsets), as the upper triangle row by row.
extern "C" __global__ void gather_scatter(const double* parts, Row count, Row across, Row first_tile, Row width,
                                          double weight, const double* offsets, double* scatter) {
    const int entry = Share(across).column;
    const int2 strips = strips_of(first_tile + blockIdx.y);
    const Row i = strips.x * STRIP + entry / STRIP, j = strips.y * STRIP + entry % STRIP;
    const bool wanted = entry < STRIP * STRIP && i <= j && j < width;
    const double sum = sum_entry(parts, count, across, entry, wanted);
    if (wanted && threadIdx.x < across)
        scatter[i * width - i * (i + 1) / 2 + j] = fma(-weight * offsets[i], offsets[j], sum);
}
