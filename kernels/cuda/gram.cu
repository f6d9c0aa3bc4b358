// Z'Z and Z' sqrt(w), for Z = sqrt(w) (x - shift), in one reading of x and on the float64 tensor cores.
//
// The columns are cut into strips of GROUPS groups of 8. A thread block makes the tile of one pair of
// strips, from every gridDim.y-th block of ROWS rows. Its last PACKERS warps pack blocks of Z into a ring
// of STAGES in shared memory. The others each multiply a patch of DOWN x ACROSS groups, and wait only for
// the packers, so the tensor cores never stand idle for the whole thread block.
//
// A fragment is 4 rows (a quad) of one group, with row l % 4 of column l / 4 in lane l of a warp. That is
// the layout of both operands of the tensor cores.
//
// The macros are the fields of a Plan in plans.py.

constexpr int STRIP = 8 * GROUPS, COLUMNS = DIAGONAL ? STRIP : 2 * STRIP;
constexpr int TILE = (STRIP + 1) * STRIP;  // the products, and then a row for Z' sqrt(w)
constexpr int MULTIPLIERS = TEAMS * PATCHES, BLOCKS_PER_SUM = ROWS_PER_SUM * TEAMS / ROWS;

// A packing thread has DEPTH rows, STEP apart, of OWN columns, ABREAST apart.
constexpr int ABREAST = 32 * PACKERS / RUN < COLUMNS ? 32 * PACKERS / RUN : COLUMNS;
constexpr int OWN = COLUMNS / ABREAST, STEP = 32 * PACKERS / ABREAST, DEPTH = ROWS / STEP;
static_assert(OWN * DEPTH * 32 * PACKERS == ROWS * COLUMNS && STEP % RUN == 0);
static_assert(GROUPS % DOWN == 0 && GROUPS % ACROSS == 0 && ROWS % (4 * TEAMS) == 0 && BLOCKS_PER_SUM > 0);

constexpr int UNROLLING = UNROLLED;

// The results start at these multiples of the width. gram.py has the same.
enum { SHIFTS, OFFSETS, SQUARES, SCATTER };

constexpr int PITCH = COLUMNS + 4;  // puts a fragment's rows in different banks
using Block = double[ROWS][PITCH];
using Patch = double[DOWN][ACROSS][2];  // a lane has the entries (l / 4, 2 (l % 4) + {0, 1}) of each 8 x 8
using StoredPatch = double2[DOWN][ACROSS][32];

// Each time that `count` warps have arrived, a round ends.
struct Barrier {
    Bits state;
    __device__ unsigned address() { return __cvta_generic_to_shared(this); }
    __device__ void expect(int count) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(count) : "memory");
    }
    __device__ void arrive() {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            asm volatile("{.reg .b64 old; mbarrier.arrive.shared.b64 old, [%0];}" ::"r"(address()) : "memory");
    }
    __device__ void await(int round) {
        for (int ended = 0; !ended;)
            asm volatile("{.reg .pred p;"
#if __CUDA_ARCH__ >= 900  // this one sleeps
                         "mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
#else
                         "mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
#endif
                         "selp.b32 %0, 1, 0, p;}"
                         : "=r"(ended)
                         : "r"(address()), "r"(round & 1)
                         : "memory");
    }
};

struct Memory {
    StoredPatch totals[TEAMS][PATCHES];
    Block blocks[STAGES];
    Barrier packed[STAGES], multiplied[STAGES];
};

// The index-th pair i < j, in the order (0, 1), (0, 2), (1, 2), (0, 3), ...
__device__ inline int2 pair_at(int index) {
    int j = 1;
    while (index >= j) index -= j++;
    return make_int2(index, j);
}

__device__ inline int2 strips_of(int tile) { return DIAGONAL ? make_int2(tile, tile) : pair_at(tile); }

// The top and left group of the index-th patch, among those that reach the upper triangle.
__device__ inline int2 patch_at(int index) {
    for (int left = 0;; left += ACROSS) {
        const int count = DIAGONAL ? (left + ACROSS + DOWN - 1) / DOWN : GROUPS / DOWN;
        if (index < count) return make_int2(index * DOWN, left);
        index -= count;
    }
}

// patch += down' across, for the fragments of one quad.
__device__ inline void multiply(Patch& patch, const double (&down)[DOWN], const double (&across)[ACROSS]) {
#if __CUDA_ARCH__ >= 900 && DOWN % 2 == 0  // from Hopper on, this shape has twice the rate
#pragma unroll
    for (int i = 0; i < DOWN; i += 2)
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                : "+d"(patch[i][j][0]), "+d"(patch[i][j][1]), "+d"(patch[i + 1][j][0]), "+d"(patch[i + 1][j][1])
                : "d"(down[i]), "d"(down[i + 1]), "d"(across[j]));
#else
#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                : "+d"(patch[i][j][0]), "+d"(patch[i][j][1])
                : "d"(down[i]), "d"(across[j]));
#endif
}

template <class Visit>
__device__ inline void visit_patch(Visit visit) {
#pragma unroll
    for (int k = 0; k < DOWN * ACROSS; k++) visit(k / ACROSS, k % ACROSS);
}

// Kahan's summation: `running` moves into `total`, and keeps what rounding dropped.
__device__ inline void flush(double& total, double& running) {
    const double before = total, after = before + running;
    total = after;
    running -= after - before;
}

// A multiplying warp's work: the sum of its patch over `blocks` blocks, into memory.totals.
__device__ inline void multiply_blocks(Memory& memory, int blocks, int columns_left) {
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // shows the compiler that a warp shares it
    const int lane = threadIdx.x % 32, team = warp / PATCHES;
    const int2 corner = patch_at(warp % PATCHES);
    const bool has_columns = 8 * corner.y < columns_left;
    StoredPatch& total = memory.totals[team][warp % PATCHES];
    const int place = (4 * team + lane % 4) * PITCH + lane / 4;
    int top = place + 8 * corner.x, left = place + COLUMNS - STRIP + 8 * corner.y;
    asm("" : "+r"(top), "+r"(left));  // or the compiler would work them out again for each block
    Patch patch = {};
    visit_patch([&](int i, int j) { total[i][j][lane] = {}; });
    for (int count = 0; count < blocks; count++) {
        const int stage = count % STAGES;
        memory.packed[stage].await(count / STAGES);
#pragma unroll UNROLLING
        for (int first = 0; has_columns && first < ROWS; first += 4 * TEAMS) {
            const double* quad = memory.blocks[stage][first];
            double down[DOWN], across[ACROSS];
#pragma unroll
            for (int k = 0; k < ACROSS; k++) across[k] = quad[left + 8 * k];
#pragma unroll
            for (int k = 0; k < DOWN; k++) down[k] = quad[top + 8 * k];
            multiply(patch, down, across);
        }
        memory.multiplied[stage].arrive();
        // Warps take turns at this, so the others keep multiplying.
        if ((count + warp) % BLOCKS_PER_SUM == 0 || count == blocks - 1)
            visit_patch([&](int i, int j) {
                double2 sums = total[i][j][lane];
                flush(sums.x, patch[i][j][0]);
                flush(sums.y, patch[i][j][1]);
                total[i][j][lane] = sums;
            });
    }
}

// A packing thread's work. It leaves its sums of w (x - shift) in the first STEP rows of the first block.
__device__ inline void pack_blocks(Memory& memory, int blocks, int2 strips, const Column* __restrict__ layout,
                                   Row rows, int width, const double* __restrict__ all_shifts,
                                   const double* __restrict__ all_roots) {
    const int thread = threadIdx.x - 32 * MULTIPLIERS;
    const int left = thread / RUN % ABREAST, top = thread % RUN + thread / (RUN * ABREAST) * RUN;
    Column columns[OWN];
    double shifts[OWN];
    Pair sums[OWN] = {};
#pragma unroll
    for (int c = 0; c < OWN; c++) {  // the last column fills up the last strip
        const int place = left + c * ABREAST;
        const int j = min((place < STRIP ? strips.x : strips.y) * STRIP + place % STRIP, width - 1);
        columns[c] = layout[DATA + j];
        shifts[c] = all_shifts[j];
    }

    const auto pack = [&](int count, Row row, int remaining) {
        const int stage = count % STAGES;
        Bits bits[OWN][DEPTH];
        double roots[DEPTH], sum[OWN] = {};
#pragma unroll
        for (int c = 0; c < OWN; c++) {
            const char* address = columns[c].address + row * columns[c].stride;
#pragma unroll
            for (int k = 0; k < DEPTH; k++, address += STEP * columns[c].stride)
                bits[c][k] = STEP * k < remaining ? load(address, columns[c].type) : 0;
#if AHEAD
            const Row later = row + Row(AHEAD) * gridDim.y * ROWS + left % DEPTH * STEP;
            if (later < rows) asm volatile("prefetch.global.L2 [%0];" ::"l"(columns[c].address + later * columns[c].stride));
#endif
        }
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            roots[k] = STEP * k >= remaining ? 0.0 : WEIGHED ? all_roots[row + STEP * k] : 1.0;
        memory.multiplied[stage].await(count / STAGES - 1);
#pragma unroll
        for (int c = 0; c < OWN; c++) {
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                const double difference = decode(bits[c][k], columns[c].type) - shifts[c];
                const double z = roots[k] == 0.0 ? 0.0 : WEIGHED ? roots[k] * difference : difference;
                memory.blocks[stage][top + STEP * k][left + c * ABREAST] = z;
                sum[c] += WEIGHED ? roots[k] * z : z;
            }
            flush(sums[c].high, sums[c].low += sum[c]);
        }
        memory.packed[stage].arrive();
    };
    Row row = Row(blockIdx.y) * ROWS + top;
    for (int count = 0; count < blocks - 1; count++, row += Row(gridDim.y) * ROWS) pack(count, row, ROWS);
    pack(blocks - 1, row, min(rows - row, Row(ROWS)));  // only the last block can lack rows

    if (!DIAGONAL) return;
    memory.multiplied[(blocks - 1) % STAGES].await((blocks - 1) / STAGES);
#pragma unroll
    for (int c = 0; c < OWN; c++) memory.blocks[0][top][left + c * ABREAST] = sums[c].high + sums[c].low;
}

// parts[gridDim.y][gridDim.x][TILE] = each thread block's sums, for the tiles from `first_tile` on.
// There are at least gridDim.y blocks of rows.
extern "C" __global__ void __launch_bounds__(32 * (MULTIPLIERS + PACKERS), RESIDENT)
    multiply_strips(const Column* __restrict__ layout, Row rows, Row width, const double* __restrict__ shifts,
                    const double* __restrict__ roots, Row first_tile, double* parts) {
    extern __shared__ Memory memory[];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int2 strips = strips_of(first_tile + blockIdx.x);
    const int blocks = ((rows - 1) / ROWS - blockIdx.y) / gridDim.y + 1;
    if (threadIdx.x < STAGES) {
        memory->packed[threadIdx.x].expect(PACKERS);
        memory->multiplied[threadIdx.x].expect(MULTIPLIERS);
    }
    __syncthreads();
    if (warp < MULTIPLIERS)
        multiply_blocks(*memory, blocks, width - strips.y * STRIP);
    else
        pack_blocks(*memory, blocks, strips, layout, rows, width, shifts, roots);
    __syncthreads();

    double* tile = parts + (Row(blockIdx.y) * gridDim.x + blockIdx.x) * TILE;
    if (warp < PATCHES) {
        const int2 corner = patch_at(warp);
        visit_patch([&](int i, int j) {
            double2 sum = {};
            for (int team = 0; team < TEAMS; team++) {
                sum.x += memory->totals[team][warp][i][j][lane].x;
                sum.y += memory->totals[team][warp][i][j][lane].y;
            }
            (double2&)tile[(8 * (corner.x + i) + lane / 4) * STRIP + 8 * (corner.y + j) + 2 * (lane % 4)] = sum;
        });
    }
    if (DIAGONAL && threadIdx.x < STRIP) {
        double sum = 0.0;
        for (int row = 0; row < STEP; row++) sum += memory->blocks[0][row][threadIdx.x];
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
                                          double weight, double* results) {
    const int entry = Share(across).column, j = (first_tile + blockIdx.y) * STRIP + entry;
    const bool wanted = entry < STRIP && j < width;
    const double sum = sum_entry(parts, count, across, STRIP * STRIP + entry, wanted);
    if (wanted && threadIdx.x < across) results[OFFSETS * width + j] = sum / weight;
}

// scatter = Z'Z - W outer(offsets, offsets), as the upper triangle row by row, and squares = its diagonal.
extern "C" __global__ void gather_scatter(const double* parts, Row count, Row across, Row first_tile, Row width,
                                          double weight, double* results) {
    const int entry = Share(across).column;
    const int2 strips = strips_of(first_tile + blockIdx.y);
    const Row i = strips.x * STRIP + entry / STRIP, j = strips.y * STRIP + entry % STRIP;
    const bool wanted = entry < STRIP * STRIP && i <= j && j < width;
    const double sum = sum_entry(parts, count, across, entry, wanted);
    if (!wanted || threadIdx.x >= across) return;
    const double value = fma(-weight * results[OFFSETS * width + i], results[OFFSETS * width + j], sum);
    results[SCATTER * width + entry_at(i, j, width)] = value;
    if (i == j) results[SQUARES * width + j] = value;
}
